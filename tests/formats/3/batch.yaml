groups:
  main:
    tasks:
      app:
        command:
        - 'true'
        env: {}
        resources:
          cpu: 100
          memory: 64
name: report
type: batch
