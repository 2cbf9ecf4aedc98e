# Stand-ins for cert-manager's CRDs: only the fields that the manifests use, as cert-manager's
# documentation spells them, so that strict validation refuses any other.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: issuers.cert-manager.io
spec:
  group: cert-manager.io
  scope: Namespaced
  names: {kind: Issuer, plural: issuers}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                selfSigned: {type: object}
                ca:
                  type: object
                  required: [secretName]
                  properties:
                    secretName: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: certificates.cert-manager.io
spec:
  group: cert-manager.io
  scope: Namespaced
  names: {kind: Certificate, plural: certificates}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [issuerRef, secretName]
              properties:
                secretName: {type: string}
                commonName: {type: string, maxLength: 64}
                isCA: {type: boolean}
                duration: {type: string, pattern: '^[0-9]+[hms]$'}
                dnsNames:
                  type: array
                  items: {type: string}
                issuerRef:
                  type: object
                  required: [name]
                  properties:
                    kind: {type: string}
                    name: {type: string}
                privateKey:
                  type: object
                  properties:
                    rotationPolicy: {type: string, enum: [Never, Always]}
