"""The REST API's URLs, authentication and OpenAPI schema, and the routes that span both apps."""
