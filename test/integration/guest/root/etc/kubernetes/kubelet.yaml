apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failSwapOn: false
makeIPTablesUtilChains: false
# Nothing outside the guest calls the kubelet.
enableServer: false
# The images cannot be pulled again.
imageGCHighThresholdPercent: 100
# Scenarios kill the same container several times.
crashLoopBackOff: {maxContainerRestartPeriod: 2s}
localStorageCapacityIsolation: false
# Kubelet 1.34 has these off.
featureGates: {KubeletCrashLoopBackOffMax: true, ResourceHealthStatus: true}
