# See docs/deploy.md.
apiVersion: v1
kind: Service
metadata:
  name: torchctsd
spec:
  # For clients outside the cluster, add a LoadBalancer that passes TCP through untouched.
  selector:
    app.kubernetes.io/name: torchctsd
  ports:
    - name: lab
      port: 7410
      targetPort: lab
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: torchctsd
spec:
  serviceName: torchctsd
  replicas: 1 # Each would be a lab of its own.
  selector:
    matchLabels:
      app.kubernetes.io/name: torchctsd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: torchctsd
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # It keeps the store, the tokens and the authority that are there. An upgrade's migration
        # happens here too, where no probe can cut it short.
        - name: init
          image: registry.example/torchctsd:1.0
          command:
            - torchctsd
            - init
            - --data-dir=/var/lib/torchctsd
            # One for each name that clients and workers dial.
            - --host=torchctsd
            - --host=lab.example
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts: &mounts
            - name: data
              mountPath: /var/lib/torchctsd
            - name: tmp
              mountPath: /tmp
      containers:
        - name: torchctsd
          image: registry.example/torchctsd:1.0
          command:
            - torchctsd
            - --data-dir=/var/lib/torchctsd
            - --listen=0.0.0.0:7410
            - --listen=unix:/tmp/lab.sock
          env:
            # For the probe, and for `kubectl exec`.
            - name: TORCHCTS_SERVER
              value: unix:/tmp/lab.sock
          ports:
            - name: lab
              containerPort: 7410
          # The kubelet's grpc probe has no TLS. The port opens once the store has been replayed.
          startupProbe:
            tcpSocket:
              port: lab
            periodSeconds: 2
            failureThreshold: 300
          # A frozen process still accepts connections, so make a call. It has no token, and a
          # refusal (1) is as good an answer as any; no answer is 3.
          livenessProbe:
            exec:
              command: [sh, -c, "torchcts queue; test $? -le 1"]
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
          securityContext: *confined
          volumeMounts: *mounts
      volumes:
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 50Gi
