apiVersion: apps/v1
kind: Deployment
metadata:
  name: evalstack-server
spec:
  replicas: 1
  strategy: {type: Recreate}  # two servers at once would need Redis
  selector:
    matchLabels: {app.kubernetes.io/name: evalstack, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: evalstack, app.kubernetes.io/component: server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would set variables that look like settings
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: evalstack
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          args: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
          env:
            - name: PREFECT_SERVER_API_AUTH_STRING
              valueFrom: {secretKeyRef: {name: evalstack, key: prefect-auth}}
            - name: PREFECT_SERVER_DATABASE_CONNECTION_URL
              valueFrom: {secretKeyRef: {name: evalstack, key: prefect-database}}
            - name: PREFECT_SERVER_UI_API_URL
              value: /api
          ports:
            - {name: http, containerPort: 4200}
          startupProbe:
            httpGet: {path: /api/health, port: http}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /api/health, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: evalstack-server
spec:
  type: ClusterIP
  selector: {app.kubernetes.io/name: evalstack, app.kubernetes.io/component: server}
  ports:
    - {name: http, port: 4200, targetPort: http}
