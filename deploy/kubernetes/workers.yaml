# Each `kubectl create` starts a batch of workers, which leave when idle. See docs/deploy.md.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: torchcts-workers-
spec:
  # With no `completions`, no pod is replaced once one has left for want of work.
  parallelism: 4
  backoffLimit: 4
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        app.kubernetes.io/name: torchcts-worker
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          image: registry.example/torchctsd:1.0
          command:
            - torchcts-worker
            - --device=auto
            - --exit-when-idle=120
            # A worker's host is its pod, so this tells which machine it is on.
            - --label=node=$(NODE_NAME)
          env:
            - name: TORCHCTS_SERVER
              value: torchctsd:7410
            - name: TORCHCTS_TOKEN_FILE
              value: /etc/torchcts/token
            - name: TORCHCTS_CA_FILE
              value: /etc/torchcts/ca.pem
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            requests:
              cpu: "2"
              memory: 16Gi
            # No limit on memory: at one, the kubelet has the worker killed with its executor.
            limits:
              nvidia.com/gpu: 1 # Or what your device plugin calls its devices.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: access
              mountPath: /etc/torchcts
              readOnly: true
      volumes:
        - name: access
          secret:
            secretName: torchcts-worker
            defaultMode: 0440
