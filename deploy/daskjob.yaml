# A sweep on Kubernetes, for the Dask operator. Push the image of deploy/Dockerfile and name it
# below, put your bucket into the job's arguments, and then:
#
#   sfdl certificates certs
#   kubectl create secret generic sfdl-tls --from-file=certs
#   kubectl create secret generic sfdl-s3 --from-env-file=s3.env
#   kubectl create configmap sfdl-sweep --from-file=grid.toml
#   kubectl apply -f deploy/daskjob.yaml
#
# To continue an unfinished sweep, delete the DaskJob and apply it again.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: sfdl
spec:
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &unprivileged
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - &tls {name: tls, secret: {secretName: sfdl-tls}}
        - {name: sweep, configMap: {name: sfdl-sweep}}
      containers:
        - name: job
          image: &image registry.example/sfdl:latest
          args:
            - sweep
            - /sweep/grid.toml
            - s3://faces/results
            - --scheduler
            - &address tls://sfdl-scheduler:8786
          env:
            - &certificates {name: SFDL_TLS, value: /tls}
            # The scheduler's pod may start minutes later.
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 600s}
          envFrom: &s3
            - secretRef: {name: sfdl-s3}
          volumeMounts:
            - &tls-mount {name: tls, mountPath: /tls, readOnly: true}
            - {name: sweep, mountPath: /sweep, readOnly: true}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
  cluster:
    spec:
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *unprivileged
          volumes: [*tls]
          containers:
            - name: scheduler
              image: *image
              args: [scheduler]
              env: [*certificates]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              volumeMounts: [*tls-mount]
              resources:
                requests: {cpu: "1", memory: 2Gi}
              securityContext: *confined
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: sfdl
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
      worker:
        replicas: 2
        spec:
          automountServiceAccountToken: false
          securityContext: *unprivileged
          volumes: [*tls]
          containers:
            - name: worker
              image: *image
              # Keep --workers and --memory in step with the limits.
              args: [worker, *address, --workers, "2", --memory, 8GiB]
              env: [*certificates]
              envFrom: *s3
              volumeMounts: [*tls-mount]
              resources:
                limits: {cpu: "2", memory: 9Gi}
              securityContext: *confined
