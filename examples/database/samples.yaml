apiVersion: data.example.com/v1
kind: Database
metadata:
  name: orders
spec:
  settings: {max_connections: "50"}
  endpoints:
    - name: internal
    - {name: public, type: NodePort}
