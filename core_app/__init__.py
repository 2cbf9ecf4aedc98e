"""What both apps' pages and API share. It has no tables of its own."""
