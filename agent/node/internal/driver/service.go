// Package driver speaks CSI to the kubelet, and registers with it. Its handlers
// only translate; the volume plugins do the work.
package driver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/events"
	"stowage.dev/stowage/agent/internal/metrics"
	"stowage.dev/stowage/agent/internal/version"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/claim"
)

// Store is what the service asks about the copies on this node.
type Store interface {
	Active(handle string) (volume.Copy, error)
	Usage(ctx context.Context, key volume.Key) (volume.Usage, error)
}

// Service is the CSI identity and node service.
type Service struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedNodeServer

	Node   string
	Plugin volume.Plugin
	Store  Store
	Events *events.Recorder
	// Proc is where the host's processes show. If it is empty, none is looked for.
	Proc string
	// Opened is closed once the pools have been read. If nil, they have been.
	Opened <-chan struct{}
	// Changed is told of each volume that was mounted or unmounted.
	Changed func(handle string)

	inFlight sync.Map
}

// Serve answers on a Unix socket until ctx ends.
func (s *Service) Serve(ctx context.Context, socket string) error {
	listener, err := listen(ctx, socket)
	if err != nil {
		return err
	}
	for _, reason := range claim.Reasons() {
		// A counter must exist at zero for increase() to see the first refusal.
		metrics.MountsRefused.WithLabelValues(reason)
	}
	server := grpc.NewServer()
	csi.RegisterIdentityServer(server, s)
	csi.RegisterNodeServer(server, s)
	// Calls in flight may finish, so that an upgrade leaves no half-made mount.
	context.AfterFunc(ctx, server.GracefulStop)
	if err := server.Serve(listener); err != nil && ctx.Err() == nil {
		return fmt.Errorf("serve %s: %w", socket, err)
	}
	return nil
}

// listen replaces the socket that an earlier process may have left.
func listen(ctx context.Context, socket string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(socket), 0o750); err != nil {
		return nil, err
	}
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return new(net.ListenConfig).Listen(ctx, "unix", socket)
}

// enter admits one call at a time for a volume at a target.
func (s *Service) enter(handle, target string) (leave func(), err error) {
	key := [2]string{handle, target}
	if _, busy := s.inFlight.LoadOrStore(key, true); busy {
		return nil, fmt.Errorf("volume %s at %s: %w", handle, target, volume.ErrBusy)
	}
	return func() { s.inFlight.Delete(key) }, nil
}

func (s *Service) awaitPools(ctx context.Context) error {
	if s.Opened == nil {
		return nil
	}
	select {
	case <-s.Opened:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the agent has not reached the API server since it started: %w", ctx.Err())
	}
}

// GetPluginInfo names the driver.
func (*Service) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: v1alpha1.Driver, VendorVersion: version.String()}, nil
}

// GetPluginCapabilities says that volumes are tied to a node.
func (*Service) GetPluginCapabilities(context.Context, *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	return &csi.GetPluginCapabilitiesResponse{Capabilities: []*csi.PluginCapability{{
		Type: &csi.PluginCapability_Service_{Service: &csi.PluginCapability_Service{
			Type: csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS,
		}},
	}}}, nil
}

// Probe answers for as long as the service runs.
func (*Service) Probe(context.Context, *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	return &csi.ProbeResponse{Ready: wrapperspb.Bool(true)}, nil
}

// NodeGetInfo gives the label by which PersistentVolumes find this node.
func (s *Service) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{
		NodeId:             s.Node,
		AccessibleTopology: &csi.Topology{Segments: map[string]string{v1alpha1.TopologyKey: v1alpha1.TopologyValue(s.Node)}},
	}, nil
}

// NodeGetCapabilities offers no staging: a stage call names no pod, so it would
// mount the volume before the claim could be checked.
func (*Service) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	response := &csi.NodeGetCapabilitiesResponse{}
	for _, kind := range []csi.NodeServiceCapability_RPC_Type{
		csi.NodeServiceCapability_RPC_GET_VOLUME_STATS,
		csi.NodeServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER,
	} {
		response.Capabilities = append(response.Capabilities, &csi.NodeServiceCapability{
			Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: kind}},
		})
	}
	return response, nil
}
