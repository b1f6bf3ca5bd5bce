# A Prefect server and a process worker. PostgreSQL and the Secret `evalstack` are yours: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server.yaml
  - worker.yaml
images:
  - name: evalstack
    newName: registry.example.com/evalstack
    newTag: set-me
