# A CPU head and up to eight workers of one GPU each, for KubeRay 1.6 or later. docs/clusters.md has the commands.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: sweeps
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}  # the operator stores the token in the secret `sweeps`
  enableInTreeAutoscaling: true
  autoscalerOptions: {idleTimeoutSeconds: 300}
  headGroupSpec:
    # The driver runs here and holds the paused trials. With no CPUs declared, no pack does.
    rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
    template:
      spec:
        containers:
          - name: ray-head
            image: &image sweeps:latest  # replace with your build of deploy/Dockerfile
            resources:
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: *image
              resources:
                limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
