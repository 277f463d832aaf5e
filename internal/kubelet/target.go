// Package kubelet reads the paths that a kubelet makes.
package kubelet

import "regexp"

var target = regexp.MustCompile(`/pods/([^/]+)/volumes/[^/]+/[^/]+/mount$|/volumeDevices/publish/[^/]+/([^/]+)$`)

// PodOf returns the UID of the pod for which a filesystem or a device is published at a path.
// It returns "" if the path is not one of the kubelet's.
func PodOf(path string) string {
	match := target.FindStringSubmatch(path)
	if match == nil {
		return ""
	}
	return match[1] + match[2]
}
