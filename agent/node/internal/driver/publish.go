package driver

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"stowage.dev/stowage/agent/internal/metrics"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/claim"
)

// callTimeout ends a call before the kubelet gives up on it, so that the kubelet
// hears the reason.
const callTimeout = 100 * time.Second

// NodePublishVolume mounts a volume for a pod whose claim is bound to it.
func (s *Service) NodePublishVolume(ctx context.Context, request *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	spec, err := specOf(request)
	if err != nil {
		return nil, toStatus(err)
	}
	start := time.Now()
	err = s.publish(ctx, spec, request.GetTargetPath())
	metrics.Observe("publish", start, err)

	log := s.logger(ctx, spec.Handle, start).WithValues("pod", klog.KRef(spec.Pod.Namespace, spec.Pod.Name))
	switch reason := claim.Reason(err); {
	case err == nil:
		log.Info("Mounted the volume", "readOnly", spec.ReadOnly)
		s.Changed(spec.Handle)
		return &csi.NodePublishVolumeResponse{}, nil
	case reason != "":
		log.Error(err, "Refused to mount the volume", "reason", reason)
		metrics.MountsRefused.WithLabelValues(reason).Inc()
		pod := metav1.ObjectMeta{Namespace: spec.Pod.Namespace, Name: spec.Pod.Name, UID: types.UID(spec.Pod.UID)}
		s.Events.Warn(&corev1.Pod{ObjectMeta: pod}, reason, err.Error())
	default:
		// The kubelet puts this error in an event on the pod.
		log.Error(err, "Could not mount the volume")
	}
	return nil, publishStatus(err, request.GetTargetPath())
}

func (s *Service) publish(ctx context.Context, spec volume.Spec, target string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	leave, err := s.enter(spec.Handle, target)
	if err != nil {
		return err
	}
	defer leave()
	if err := s.awaitPools(ctx); err != nil {
		return err
	}
	builder, err := s.Plugin.NewBuilder(ctx, spec)
	if err != nil {
		return err
	}
	return builder.SetUp(ctx, target)
}

func specOf(request *csi.NodePublishVolumeRequest) (volume.Spec, error) {
	if err := checkTarget(request.GetVolumeId(), request.GetTargetPath()); err != nil {
		return volume.Spec{}, err
	}
	capability, attributes := request.GetVolumeCapability(), request.GetVolumeContext()
	access := capability.GetAccessMode().GetMode()
	spec := volume.Spec{
		Handle: request.GetVolumeId(),
		Pod: volume.PodRef{
			Namespace: attributes["csi.storage.k8s.io/pod.namespace"],
			Name:      attributes["csi.storage.k8s.io/pod.name"],
			UID:       attributes["csi.storage.k8s.io/pod.uid"],
		},
		ReadOnly: request.GetReadonly() || access == csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY ||
			access == csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY,
		MountOptions: capability.GetMount().GetMountFlags(),
		Exclusive:    access == csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER,
	}
	switch {
	case capability.GetMount() != nil:
		spec.Mode = volume.Filesystem
	case capability.GetBlock() != nil:
		spec.Mode = volume.Block
	default:
		return spec, fmt.Errorf("%w: the volume capability asks for neither a mount nor a block device", volume.ErrInvalid)
	}
	return spec, nil
}

func checkTarget(handle, target string) error {
	if handle == "" {
		return fmt.Errorf("%w: the volume ID is missing", volume.ErrInvalid)
	}
	if !filepath.IsAbs(target) {
		return fmt.Errorf("%w: the target path %q is not absolute", volume.ErrInvalid, target)
	}
	return nil
}

// NodeUnpublishVolume unmounts a volume. It needs neither the API server nor the pools.
func (s *Service) NodeUnpublishVolume(ctx context.Context, request *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	handle, target := request.GetVolumeId(), request.GetTargetPath()
	if err := checkTarget(handle, target); err != nil {
		return nil, toStatus(err)
	}
	start := time.Now()
	err := s.unpublish(ctx, handle, target)
	metrics.Observe("unpublish", start, err)

	log := s.logger(ctx, handle, start).WithValues("target", target)
	if err != nil {
		log.Error(err, "Could not unmount the volume")
		return nil, toStatus(err)
	}
	log.Info("Unmounted the volume")
	s.Changed(handle)
	return &csi.NodeUnpublishVolumeResponse{}, nil
}

func (s *Service) unpublish(ctx context.Context, handle, target string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	leave, err := s.enter(handle, target)
	if err != nil {
		return err
	}
	defer leave()
	if err := checkStopped(s.Proc, target); err != nil {
		s.warnClaim(handle, "UnmountRefused", err)
		return err
	}
	cleaner, err := s.Plugin.NewCleaner(handle)
	if err != nil {
		return err
	}
	return cleaner.TearDown(ctx, target)
}

// warnClaim is for a failed unmount, of which the kubelet sends no event.
func (s *Service) warnClaim(handle, reason string, cause error) {
	if active, err := s.Store.Active(handle); err == nil {
		owner := metav1.ObjectMeta{Namespace: active.Claim.Namespace, Name: active.Claim.Name, UID: types.UID(active.Claim.UID)}
		s.Events.Warn(&corev1.PersistentVolumeClaim{ObjectMeta: owner}, reason, fmt.Sprintf("on node %s: %v", s.Node, cause))
	}
}

func (s *Service) logger(ctx context.Context, handle string, start time.Time) klog.Logger {
	log := klog.FromContext(ctx).WithValues("volume", handle, "duration", time.Since(start))
	if active, err := s.Store.Active(handle); err == nil {
		log = log.WithValues("claim", klog.KRef(active.Claim.Namespace, active.Claim.Name))
	}
	return log
}
