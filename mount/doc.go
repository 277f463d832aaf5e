// Package mount is Stowage's use of the Linux kernel: mounts, loop devices,
// making, growing, freezing and checking filesystems, project quotas and btrfs
// subvolumes. All of it works on Linux 5.4. It knows nothing of Kubernetes.
package mount
