apiVersion: apps/v1
kind: Deployment
metadata:
  name: evalstack-worker
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: evalstack, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: evalstack, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would set variables that look like settings
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: evalstack
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          args: [prefect, worker, start, --pool, evalstack, --type, process, --limit, "2"]
          envFrom:
            - secretRef: {name: evalstack-providers, optional: true}
          env:
            - name: PREFECT_API_URL
              value: http://evalstack-server:4200/api
            - name: PREFECT_API_AUTH_STRING
              valueFrom: {secretKeyRef: {name: evalstack, key: prefect-auth}}
            - name: EVALSTACK_STORE
              valueFrom: {secretKeyRef: {name: evalstack, key: store}}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 8Gi}
