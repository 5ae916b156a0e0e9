# Needs the image from the Dockerfile, a Redis, and a secret with the session key and the admin token:
#   attestgate keygen session.pem
#   kubectl create secret generic attestgate --from-file=session.pem --from-literal=admin-token=...
apiVersion: v1
kind: ConfigMap
metadata: {name: attestgate}
data:
  policy.yaml: |
    listen: 0.0.0.0:8080
    admin: {listen: 0.0.0.0:9901, token: "${ADMIN_TOKEN}"}
    trusted_proxies: [10.0.0.0/8]
    store: redis://redis:6379
    session: {keys: [/run/secrets/attestgate/session.pem]}
    drain: {delay: 5s, timeout: 20s}
    upstreams: {api: "http://api:9000"}
    apps:
      shop:
        apple: {app_ids: [ABCDE12345.com.example.shop]}
    routes:
      - {path: /**, mode: observe}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: attestgate}
spec:
  replicas: 3
  selector:
    matchLabels: {app: attestgate}
  template:
    metadata:
      labels: {app: attestgate}
    spec:
      # More than drain.delay and drain.timeout together. The delay takes the place of a preStop sleep.
      terminationGracePeriodSeconds: 30
      containers:
        - name: attestgate
          image: attestgate:0.1.0
          env:
            - name: ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: attestgate, key: admin-token}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9901}
          # Fails within drain.delay.
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
          resources:
            requests: {cpu: "1", memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: policy, mountPath: /etc/attestgate}
            - {name: keys, mountPath: /run/secrets/attestgate}
      volumes:
        - {name: policy, configMap: {name: attestgate}}
        - {name: keys, secret: {secretName: attestgate}}
---
apiVersion: v1
kind: Service
metadata: {name: attestgate}
spec:
  selector: {app: attestgate}
  ports:
    - {name: http, port: 80, targetPort: http}
