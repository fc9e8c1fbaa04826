# Updates to an object, each a JSON merge patch, and what the API server says to them.
#   refused, accepted    by the server, and by `check` with any baseline
#   refusedInCluster     by the server; `check` needs a dump or `--live` to know
#   refusedWithoutLock   by the server; `check` needs more than a lock to know
#   acceptedInCluster    by the server; with only a render or a lock, `check` warns
#   refusedServerSide    only under server-side apply
#   triedServerSide      under any apply, but `check` knows it only under server-side apply
# NAME and NUMBER differ for each update. The objects under `with` are created first, and never change.

- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: a}}
  refused: [roleRef: {name: b}, roleRef: {kind: ClusterRole}]
  accepted: [roleRef: {apiGroup: rbac.authorization.k8s.io}, subjects: [{kind: User, name: auditor}]]
- object:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {namespace: ignored}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: a}
  refused: [roleRef: {name: b}, {metadata: {namespace: null}, roleRef: {name: b}}]
  accepted: [subjects: [{kind: User, name: auditor}]]

- object: {apiVersion: v1, kind: Service, spec: {ports: [port: 80]}}
  refused: [spec: {clusterIP: None}]
  refusedInCluster: [spec: {clusterIP: 10.96.255.254}]
  accepted:
    - spec: {clusterIP: "", ipFamilies: [IPv4], type: ClusterIP}
    - spec: {type: LoadBalancer, loadBalancerClass: example.com/a}
    - spec: {type: ExternalName, externalName: example.com}
- object: {apiVersion: v1, kind: Service, spec: {clusterIP: None, selector: {app: none}, ports: [port: 80]}}
  refused: [spec: {clusterIP: 10.96.255.254}, spec: {clusterIP: null, type: NodePort}]
  accepted: [spec: {clusterIP: null}, spec: {clusterIP: ""}]
- object: {apiVersion: v1, kind: Service, spec: {clusterIP: 10.96.0.NUMBER, ipFamilies: [IPv4], ports: [port: 80]}}
  refused: [spec: {clusterIP: 10.96.255.254}, spec: {ipFamilies: [IPv6]}]
  accepted: [spec: {clusterIP: null, ipFamilies: null}]
- object: {apiVersion: v1, kind: Service, spec: {type: ExternalName, externalName: example.com}}
  accepted: [spec: {type: ClusterIP, externalName: null, clusterIP: None, ports: [port: 80]}]
- object: {apiVersion: v1, kind: Service, spec: {type: LoadBalancer, loadBalancerClass: example.com/a, ports: [port: 80]}}
  refused: [spec: {loadBalancerClass: example.com/b}, spec: {loadBalancerClass: null}]
  accepted: [spec: {type: NodePort, loadBalancerClass: null}]
- object: {apiVersion: v1, kind: Service, spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [port: 80]}}
  refused: [spec: {loadBalancerClass: example.com/a}]
  refusedInCluster: [spec: {healthCheckNodePort: 30000}]
  accepted: [spec: {externalTrafficPolicy: Cluster}]
- object: {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: []}
  refused: [addressType: IPv6]
  accepted: [ports: [port: 80]]

- object: {apiVersion: v1, kind: Secret, stringData: {tls.crt: planted, tls.key: planted}}
  refused: [type: kubernetes.io/tls]
  accepted: [type: Opaque, type: "", stringData: {tls.key: other}, immutable: true]
- object: {apiVersion: v1, kind: Secret, type: kubernetes.io/basic-auth, stringData: {password: planted}}
  refused: [type: null, type: Opaque]
- object: {apiVersion: v1, kind: Secret, immutable: true, data: {a: cGxhbnRlZA==, b: cGxhbnRlZA==}}
  refused: [immutable: false, immutable: null]
  refusedWithoutLock: [data: {a: b3RoZXI=}, data: {b: null}, stringData: {c: planted}]
  accepted: [stringData: {a: planted}, metadata: {labels: {team: shop}}]
- object: {apiVersion: v1, kind: Secret, immutable: true, stringData: {a: planted, b: planted}}
  refusedWithoutLock: [stringData: {a: other}]
  accepted: [{data: {a: cGxhbnRlZA==}, stringData: {a: null}}, stringData: {b: null}]
- object: {apiVersion: v1, kind: ConfigMap, immutable: true, data: {a: "1", b: ""}, binaryData: {c: AAAA}}
  refused: [data: {b: null}, immutable: null, immutable: false]
  refusedWithoutLock: [data: {a: "2"}, binaryData: {c: BBBB}]
  accepted: [metadata: {labels: {team: shop}}]
- object: {apiVersion: v1, kind: ConfigMap, immutable: false, data: {a: "1"}}
  accepted: [{immutable: true, data: {a: "2"}}, immutable: null]

- with:
    - {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disk, allowVolumeExpansion: true}
    - apiVersion: v1
      kind: PersistentVolume
      spec: {storageClassName: NAME, accessModes: [ReadWriteOnce], capacity: {storage: 2Gi}, csi: {driver: example.com, volumeHandle: NAME}}
  object:
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {labels: {bound: "true"}}
    spec: {storageClassName: NAME, accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
  refused:
    - spec: {storageClassName: other}
    - spec: {storageClassName: null}
    - spec: {accessModes: [ReadWriteMany]}
    - spec: {volumeMode: Block}
    - spec: {selector: {matchLabels: {disk: fast}}}
    - spec: {dataSource: {kind: PersistentVolumeClaim, name: other}}
    - spec: {dataSourceRef: {kind: PersistentVolumeClaim, name: other}}
    - spec: {resources: {limits: {storage: 9Gi}}}
    - spec: {resources: {requests: {storage: 1Gi}}}
  refusedInCluster: [spec: {volumeName: other}]
  accepted:
    - spec: {resources: {requests: {storage: 3Gi}}}
    - spec: {resources: {requests: {storage: 2048Mi}}, volumeMode: Filesystem}
    - spec: {volumeName: NAME}
    - spec: {volumeAttributesClassName: fast}
- object:
    apiVersion: v1
    kind: PersistentVolumeClaim
    spec:
      accessModes: [ReadWriteOnce, ReadOnlyMany]
      resources: {requests: {storage: 2Gi}}
      dataSource: {kind: PersistentVolumeClaim, name: origin}
  refused: [spec: {accessModes: [ReadOnlyMany, ReadWriteOnce]}, spec: {dataSource: {name: other}}]
  refusedInCluster: [spec: {resources: {requests: {storage: 3Gi}}}, spec: {volumeAttributesClassName: fast}]
  accepted:
    - spec: {storageClassName: late}
    - spec: {volumeName: late}
    - spec: {dataSourceRef: {kind: PersistentVolumeClaim, name: origin}}
- object:
    apiVersion: v1
    kind: PersistentVolumeClaim
    spec: {storageClassName: "", selector: {matchLabels: {disk: none}}, accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
  refused: [spec: {storageClassName: late}, spec: {storageClassName: null}]
- object:
    apiVersion: v1
    kind: PersistentVolume
    spec: {storageClassName: spare, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: example.com, volumeHandle: a}}
  refused: [spec: {csi: {volumeHandle: b}}, spec: {csi: null, nfs: {server: a, path: /a}}, spec: {volumeMode: Block}]
  accepted:
    - spec: {csi: {controllerExpandSecretRef: {name: a, namespace: a}}}
    - spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteMany], storageClassName: idle, csi: {readOnly: false}}
    - spec: &zone
        nodeAffinity: {required: {nodeSelectorTerms: [matchExpressions: [{key: zone, operator: Exists}]]}}
- object:
    apiVersion: v1
    kind: PersistentVolume
    spec: {<<: *zone, storageClassName: spare, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}}
  refused:
    - spec: {hostPath: {path: /b}}
    - spec: {hostPath: {type: Directory}}
    - spec: {nodeAffinity: {required: {nodeSelectorTerms: [matchExpressions: [{key: rack, operator: Exists}]]}}}
    - spec: {nodeAffinity: null}
  accepted: [spec: {hostPath: {type: ""}, persistentVolumeReclaimPolicy: Delete}]
- object:
    apiVersion: v1
    kind: PersistentVolume
    spec: {storageClassName: spare, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, azureDisk: {diskName: a, diskURI: "https://a"}}
  refused: [spec: {azureDisk: {fsType: xfs}}]
  accepted: [spec: {azureDisk: {fsType: ext4, kind: Shared}}, spec: {mountOptions: [ro]}]

- object: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/a, parameters: {type: ssd}}
  refused:
    - provisioner: example.com/b
    - parameters: null
    - reclaimPolicy: Retain
    - volumeBindingMode: WaitForFirstConsumer
    - parameters: {zone: ""}
  refusedWithoutLock: [parameters: {type: hdd}]
  accepted: [{reclaimPolicy: Delete, volumeBindingMode: Immediate}, {allowVolumeExpansion: true, mountOptions: [ro]}]
- object: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/a, reclaimPolicy: Retain}
  refused: [reclaimPolicy: null, parameters: {}]
- object: {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, driverName: example.com, parameters: {iops: "1"}}
  refused: [driverName: example.org]
  refusedWithoutLock: [parameters: {iops: "2"}]
  accepted: [metadata: {labels: {team: shop}}]
- object: {apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {podInfoOnMount: false}}
  refused: [spec: {attachRequired: false}, spec: {volumeLifecycleModes: [Persistent, Ephemeral]}]
  accepted:
    - spec: {attachRequired: true, volumeLifecycleModes: [Persistent]}
    - spec: {podInfoOnMount: true, fsGroupPolicy: File, storageCapacity: true}
- object: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 1000000}
  refused: [value: 2, preemptionPolicy: Never]
  accepted: [{preemptionPolicy: PreemptLowerPriority, description: other}]
- object: {apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: a}
  refused: [handler: b]
  accepted: [overhead: {podFixed: {cpu: 1m}}]
- object: {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/a}}
  refused: [spec: {controller: example.com/b}]
  accepted: [spec: {parameters: {kind: Settings, name: a}}]
- object: {apiVersion: v1, kind: ResourceQuota, spec: {hard: {pods: "999"}, scopes: [BestEffort, Terminating]}}
  refused: [spec: {scopes: [BestEffort]}]
  accepted: [spec: {scopes: [Terminating, BestEffort], hard: {pods: "998"}}]
- object: {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}}}
  refused: [spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a, count: 2}}]}}]
  accepted: [spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a, count: 1}}]}}]
- object:
    apiVersion: resource.k8s.io/v1
    kind: ResourceClaimTemplate
    spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}}}
  refused: [spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: b}}]}}}]
  accepted: [metadata: {labels: {team: shop}}]
- object:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: things.NAME.example.com}
    spec:
      group: NAME.example.com
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
      scope: Namespaced
      names: {kind: Thing, plural: things}
  refused: [spec: {scope: Cluster}, spec: {names: {kind: Item}}]
  accepted: [spec: {names: {shortNames: [NAME]}}]

- object:
    apiVersion: batch/v1
    kind: Job
    spec:
      template:
        spec: &pod
          restartPolicy: Never
          containers: [{name: main, image: "example.com/app:1", env: [{name: A, value: a}], resources: {limits: {cpu: "1"}}}]
  refusedInCluster:
    - spec: {template: {spec: {containers: [{name: main, image: "example.com/app:2"}]}}}
    - spec: {template: {spec: {containers: [{name: main, image: "example.com/app:1", resources: {limits: {cpu: "1"}}}]}}}
    - spec: {template: {spec: {nodeSelector: {zone: a}}}}
    - spec: {template: {metadata: {annotations: {checksum: a}}}}
    - spec: {completions: 2}
    - spec: {completionMode: Indexed, completions: 1}
    - spec: {podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [type: DisruptionTarget]}]}}
    - spec: {managedBy: example.com/queue}
  accepted:
    - spec: {parallelism: 2, backoffLimit: 1, activeDeadlineSeconds: 900}
    - spec: {completions: 1, completionMode: NonIndexed}
    - spec:
        template:
          spec:
            dnsPolicy: ClusterFirst
            containers: [{name: main, image: "example.com/app:1", env: [{name: A, value: a}], resources: {limits: {cpu: 1000m}}}]
- object: {apiVersion: batch/v1, kind: Job, spec: {suspend: true, completionMode: Indexed, completions: 2, parallelism: 2, template: {spec: *pod}}}
  refusedInCluster:
    - spec: {completions: 3}
    - spec: {backoffLimitPerIndex: 1}
    - spec: {successPolicy: {rules: [succeededCount: 1]}}
    - spec: {template: {spec: {hostname: a}}}
  accepted: [spec: {completions: 3, parallelism: 3}]
  acceptedInCluster: [spec: {template: {spec: {nodeSelector: {zone: a}}}}]
- object: {apiVersion: v1, kind: Pod, spec: *pod}
  refused:
    - spec: {hostname: a}
  refusedWithoutLock:
    - spec: {containers: [{name: main, image: "example.com/app:1", env: [{name: A, value: b}], resources: {limits: {cpu: "1"}}}]}
  accepted:
    - spec: {activeDeadlineSeconds: 900, tolerations: null}
    - spec: {containers: [{name: main, image: example.com/app, env: [{name: A, value: a}], resources: {limits: {cpu: "1"}}}]}

- object:
    apiVersion: apps/v1
    kind: Deployment
    spec: &workload
      replicas: 0
      selector: {matchLabels: {app: NAME}}
      template: {metadata: {labels: {app: NAME}}, spec: {containers: [{name: main, image: example.com/app}]}}
  refusedServerSide: [spec: {strategy: {type: Recreate}}]
  accepted: [spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}]
- object: {apiVersion: apps/v1, kind: Deployment, spec: {<<: *workload, strategy: {}}}
  refusedServerSide: [spec: {strategy: {type: Recreate}}]
- object: {apiVersion: apps/v1, kind: Deployment, spec: {<<: *workload, strategy: {rollingUpdate: {maxSurge: 1}}}}
  accepted: [spec: {strategy: {type: Recreate, rollingUpdate: null}}]
- object: {apiVersion: apps/v1, kind: StatefulSet, spec: {<<: *workload, serviceName: a}}
  refused: [spec: {serviceName: b}, spec: {podManagementPolicy: Parallel}]
  triedServerSide: [spec: {updateStrategy: {type: OnDelete}}]
  accepted: [spec: {podManagementPolicy: OrderedReady, revisionHistoryLimit: 3, minReadySeconds: 1}]
