apiVersion: sites.example.com/v1
kind: Site
metadata: {name: accounts}
spec: {image: "registry.example.com/accounts:1.0", legacy: true}
---
apiVersion: sites.example.com/v1
kind: Site
metadata: {name: blog}
spec: {image: "registry.example.com/blog:1.0"}
---
apiVersion: sites.example.com/v1
kind: Site
metadata: {name: cart}
spec: {image: "registry.example.com/cart:1.0", legacy: true}
---
apiVersion: sites.example.com/v1
kind: Site
metadata: {name: docs}
spec: {image: "registry.example.com/docs:1.0"}
---
apiVersion: sites.example.com/v1
kind: Site
metadata: {name: forum}
spec: {image: "registry.example.com/forum:1.0", legacy: true}
---
apiVersion: sites.example.com/v1
kind: Site
metadata: {name: help}
spec: {image: "registry.example.com/help:1.0"}
---
apiVersion: sites.example.com/v1
kind: Site
metadata: {name: jobs}
spec: {image: "registry.example.com/jobs:1.0", legacy: true}
---
apiVersion: sites.example.com/v1
kind: Site
metadata: {name: news}
spec: {image: "registry.example.com/news:1.0"}
