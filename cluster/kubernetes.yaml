# An orthoray job on Kubernetes, for KubeRay 1.7: a CPU head that keeps the cache and the results on
# a volume, and GPU workers. docs/cluster.md walks through it. It has never run on a real cluster.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: orthoray
spec:
  entrypoint: orthoray run /job/job.yaml --out /data/runs/paper --device cuda
  backoffLimit: 3  # Each retry gets a new cluster, and resumes from the volume.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token  # KubeRay makes a token, and gives it to every pod. It needs `rayVersion` too.
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # The head's cores are the driver's, so no trial runs here.
        object-store-memory: "12000000000"
      template:
        spec:
          securityContext:
            fsGroup: 100  # The image's user is in this group, and can then write to the volume.
          containers:
            - name: head
              image: &image registry.example.com/orthoray:latest  # From cluster/Dockerfile.
              resources:
                requests: &head {cpu: "4", memory: 32Gi}
                limits: *head
              env:
                - {name: ORTHORAY_CACHE, value: /data/cache}
                - {name: HF_HOME, value: /data/huggingface}
                # Only the head downloads, so only it gets the tokens. Both are optional.
                - name: HF_TOKEN
                  valueFrom:
                    secretKeyRef: {name: orthoray-tokens, key: HF_TOKEN, optional: true}
                - name: GITHUB_TOKEN
                  valueFrom:
                    secretKeyRef: {name: orthoray-tokens, key: GITHUB_TOKEN, optional: true}
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: job, mountPath: /job, readOnly: true}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: orthoray-data}
            - name: job
              configMap: {name: orthoray-job}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams:
          # These two share the pod's memory. Ray starts no more workers than fit in `memory`.
          object-store-memory: "8000000000"
          memory: "20000000000"
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                resources:
                  requests: &worker {cpu: "6", memory: 28Gi, nvidia.com/gpu: "1"}
                  limits: *worker
---
# The cache and the output folders. Workers need no disk, so one node at a time is enough.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: orthoray-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 400Gi
