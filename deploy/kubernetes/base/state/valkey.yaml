# The streams' histories, which the replicas share. Its volume outlives the pod.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fieldgate-state
spec:
  serviceName: fieldgate-state
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: valkey
          image: docker.io/valkey/valkey:8.1.3
          command: [valkey-server, --dir, /data, --appendonly, "yes", --requirepass, $(PASSWORD)]
          volumeMounts:
            - { name: data, mountPath: /data }
          ports:
            - { name: redis, containerPort: 6379 }
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: { name: fieldgate-state, key: state-password }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 3Gi } # the gate keeps the state under --state-megabytes
          readinessProbe:
            tcpSocket: { port: redis }
            periodSeconds: 2
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: fieldgate-state }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fieldgate-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: fieldgate-state
spec:
  ports:
    - { name: redis, port: 6379, targetPort: redis }
