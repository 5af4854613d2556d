apiVersion: apps/v1
kind: Deployment
metadata:
  name: fieldgate
spec:
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40 # the drain, and then 20 s for accepted requests
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: fieldgate }
      containers:
        - name: fieldgate
          # No registry holds this image: the placeholder cannot resolve to a stranger's.
          image: registry.invalid/fieldgate:0.2.0
          ports:
            - { name: http, containerPort: 8000 }
          env:
            - name: API_KEY
              valueFrom:
                secretKeyRef: { name: fieldgate-keys, key: api-key }
            - name: SCRAPE_KEY
              valueFrom:
                secretKeyRef: { name: fieldgate-keys, key: scrape-key }
            - { name: FIELDGATE_API_KEYS, value: "$(API_KEY),$(SCRAPE_KEY)" }
            - name: STATE_PASSWORD
              valueFrom:
                secretKeyRef: { name: fieldgate-state, key: state-password }
            - { name: FIELDGATE_STATE, value: "redis://:$(STATE_PASSWORD)@fieldgate-state:6379" }
            # Go on serving until the Service has dropped this pod.
            - { name: FIELDGATE_DRAIN_SECONDS, value: "10" }
            # Without a CPU limit, the server would size its threads for the whole node.
            - { name: FIELDGATE_THREADS, value: "1" }
            - { name: OMP_NUM_THREADS, value: "1" }
          resources:
            requests: { cpu: "1", memory: 256Mi }
            limits: { memory: 1Gi }
          startupProbe:
            httpGet: { path: /v2/health/ready, port: http }
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: /v2/health/ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /v2/health/live, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tmp
          emptyDir: { sizeLimit: 512Mi }
