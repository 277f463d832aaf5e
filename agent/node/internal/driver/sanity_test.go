//go:build linux

package driver_test

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	corev1fake "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/events"
	"stowage.dev/stowage/agent/node/internal/driver"
	"stowage.dev/stowage/fakes/scratch"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/claim"
	"stowage.dev/stowage/volume/directory"
	"stowage.dev/stowage/volume/image"
	"stowage.dev/stowage/volume/volumetest"
)

func TestMain(m *testing.M) { scratch.Main(m) }

// TestSanity runs csi-sanity's identity and node tests on real mounts.
func TestSanity(t *testing.T) {
	disk := scratch.Spec{Filesystem: "ext4"}
	for name, subject := range map[string]volumetest.Subject{
		"image":     {Disk: disk, Backend: image.New(), Record: volume.Record{Mode: volume.Filesystem}},
		"block":     {Disk: disk, Backend: image.New(), Record: volume.Record{Mode: volume.Block}},
		"directory": {Disk: disk, Backend: directory.New(), Record: volume.Record{Mode: volume.Filesystem, Quota: volume.QuotaPreferred}},
	} {
		node := volumetest.NewNode(t, subject)
		config := sanity.NewTestConfig()
		config.Address = serveForSanity(t, node)
		config.TargetPath, config.StagingPath = filepath.Join(node.Dir, "target"), filepath.Join(node.Dir, "staging")
		if subject.Record.Mode == volume.Block {
			config.TestVolumeAccessType = "block"
		}
		ginkgo.Describe(name, func() { t.Cleanup(sanity.GinkgoTest(&config).Finalize) })
		t.Cleanup(func() { node.Holds() })
	}

	suite, reporter := ginkgo.GinkgoConfiguration()
	suite.FocusStrings, reporter.NoColor = []string{"Identity Service", "Node Service"}, true
	gomega.RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, "csi-sanity", suite, reporter)
}

func serveForSanity(t *testing.T, node *volumetest.Node) (address string) {
	t.Helper()
	objects := clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())
	cluster := &corev1fake.FakeCoreV1{Fake: &clienttesting.Fake{}}
	cluster.AddReactor("*", "*", clienttesting.ObjectReaction(objects))
	service := &driver.Service{
		Node: "node", Store: node.Store, Events: events.Wrap(&record.FakeRecorder{}), Changed: func(string) {},
		Plugin: claim.Plugin{Resolver: claim.Resolver{Cluster: cluster, Driver: v1alpha1.Driver}, Real: node.Store},
	}

	server := grpc.NewServer()
	csi.RegisterNodeServer(server, service)
	csi.RegisterIdentityServer(server, withController{service})
	csi.RegisterControllerServer(server, &controller{node: node, objects: objects})
	socket := filepath.Join(node.Dir, "csi.sock")
	listener, err := net.Listen("unix", socket)
	node.Check(err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "unix://" + socket
}

// withController announces the controller, without which csi-sanity mounts nothing.
type withController struct{ csi.IdentityServer }

func (w withController) GetPluginCapabilities(ctx context.Context, request *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	response, err := w.IdentityServer.GetPluginCapabilities(ctx, request)
	if err == nil {
		response.Capabilities = append(response.Capabilities, &csi.PluginCapability{Type: &csi.PluginCapability_Service_{
			Service: &csi.PluginCapability_Service{Type: csi.PluginCapability_Service_CONTROLLER_SERVICE},
		}})
	}
	return response, err
}

// controller stands in for Stowage's, which speaks no CSI. It makes a real volume,
// and the pod, claim and PersistentVolume that lead to it.
type controller struct {
	csi.UnimplementedControllerServer

	node    *volumetest.Node
	objects clienttesting.ObjectTracker
}

func (*controller) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	return &csi.ControllerGetCapabilitiesResponse{Capabilities: []*csi.ControllerServiceCapability{{
		Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{
			Type: csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME,
		}},
	}}}, nil
}

func (c *controller) CreateVolume(ctx context.Context, _ *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	made, err := c.node.Store.Create(ctx, volumetest.Pool, c.node.Record())
	if err != nil {
		return nil, err
	}
	name := made.Handle
	meta := metav1.ObjectMeta{Namespace: "sanity", Name: name, UID: types.UID(name)}
	err = errors.Join(
		c.objects.Add(&corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{Volumes: []corev1.Volume{{
			VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}},
		}}}}),
		c.objects.Add(&corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: name}}),
		c.objects.Add(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
			ClaimRef:               &corev1.ObjectReference{Namespace: meta.Namespace, Name: name, UID: meta.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.Driver, VolumeHandle: name}},
		}}))
	return &csi.CreateVolumeResponse{Volume: &csi.Volume{VolumeId: name, CapacityBytes: made.Size, VolumeContext: map[string]string{
		"csi.storage.k8s.io/pod.namespace": meta.Namespace,
		"csi.storage.k8s.io/pod.name":      name,
		"csi.storage.k8s.io/pod.uid":       name,
	}}}, err
}

func (c *controller) DeleteVolume(ctx context.Context, request *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	return &csi.DeleteVolumeResponse{}, c.node.Store.Erase(ctx, volumetest.Pool, volume.Key{Handle: request.GetVolumeId()})
}
