package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"k8s.io/klog/v2"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

const (
	socketCheck = time.Second
	// answerWait is how long the kubelet gets before the socket is offered anew.
	answerWait = 30 * time.Second
)

// KubeletDir is the kubelet's root directory, at the same path as on the host.
type KubeletDir string

// Plugin returns the driver's own directory, which outlives the agent's pod.
func (d KubeletDir) Plugin() string { return filepath.Join(string(d), "plugins", v1alpha1.Driver) }

// Socket returns the path of the CSI socket.
func (d KubeletDir) Socket() string { return filepath.Join(d.Plugin(), "csi.sock") }

func (d KubeletDir) registry() string { return filepath.Join(string(d), "plugins_registry") }

// Check fails if no kubelet has ever used the directory.
func (d KubeletDir) Check() error {
	for _, expected := range []string{d.registry(), filepath.Join(string(d), "pods")} {
		if _, err := os.Stat(expected); err != nil {
			return fmt.Errorf("%s is not the kubelet's directory (%w); %s", d, err, kubeletDirCure)
		}
	}
	return nil
}

const kubeletDirCure = "set the chart's kubeletDir to the kubelet's --root-dir " +
	"(k0s: /var/lib/k0s/kubelet; MicroK8s: /var/snap/microk8s/common/var/lib/kubelet)"

// Registrar offers the driver to the kubelet. A restarted kubelet finds the
// socket by itself.
type Registrar struct {
	registration.UnimplementedRegistrationServer

	Dir KubeletDir

	verdict atomic.Pointer[registration.RegistrationStatus]
}

// Ready returns nil once the kubelet has accepted the driver.
func (r *Registrar) Ready() error {
	switch verdict := r.verdict.Load(); {
	case verdict == nil:
		return fmt.Errorf("no kubelet has answered in %s; if one is running, %s", r.Dir.registry(), kubeletDirCure)
	case !verdict.GetPluginRegistered():
		return errors.New("the kubelet refused the driver: " + verdict.GetError())
	}
	return nil
}

// Run keeps the driver registered until ctx ends.
func (r *Registrar) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := r.offer(ctx); err != nil {
			return fmt.Errorf("register with the kubelet: %w", err)
		}
	}
	return nil
}

// offer serves one socket, until it is removed or the kubelet does not accept it.
func (r *Registrar) offer(ctx context.Context) error {
	socket := filepath.Join(r.Dir.registry(), v1alpha1.Driver+"-reg.sock")
	r.verdict.Store(nil)
	listener, err := listen(ctx, socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	registration.RegisterRegistrationServer(server, r)
	defer server.Stop()
	go func() { _ = server.Serve(listener) }()

	ticker := time.NewTicker(socketCheck)
	defer ticker.Stop()
	for offered := time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		_, err := os.Stat(socket)
		if err == nil && (r.verdict.Load() != nil || time.Since(offered) > answerWait) {
			err = r.Ready()
		}
		if err != nil {
			klog.FromContext(ctx).Error(err, "Registering with the kubelet again")
			return nil
		}
	}
}

// GetInfo tells the kubelet where the CSI socket is.
func (r *Registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{
		Type: registration.CSIPlugin, Name: v1alpha1.Driver, Endpoint: r.Dir.Socket(), SupportedVersions: []string{"1.0.0"},
	}, nil
}

// NotifyRegistrationStatus takes the kubelet's verdict.
func (r *Registrar) NotifyRegistrationStatus(ctx context.Context, verdict *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	r.verdict.Store(verdict)
	if verdict.GetPluginRegistered() {
		klog.FromContext(ctx).Info("Registered with the kubelet")
	}
	return &registration.RegistrationStatusResponse{}, nil
}
