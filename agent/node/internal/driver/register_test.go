package driver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"stowage.dev/stowage/fakes/apiserver"
)

func TestWrongKubeletDirectoryNamesTheCure(t *testing.T) {
	if err := KubeletDir(t.TempDir()).Check(); !strings.Contains(fmt.Sprint(err), "kubeletDir") {
		t.Errorf("got %v", err)
	}
}

func TestSocketIsOfferedAgain(t *testing.T) {
	t.Chdir(t.TempDir()) // A socket's path must be short.
	r := &Registrar{Dir: "kubelet"}
	var running sync.WaitGroup
	running.Go(func() { _ = r.Run(t.Context()) })
	t.Cleanup(running.Wait)
	socket := filepath.Join(r.Dir.registry(), "stowage.dev-reg.sock")

	answer := func(accept bool) {
		t.Helper()
		apiserver.Eventually(t, "a new socket is offered", func() bool {
			return r.verdict.Load() == nil && notify(t.Context(), socket, accept) == nil
		})
	}
	answer(false)
	answer(true)
	if err := r.Ready(); err != nil {
		t.Fatal(err)
	}
	if err := os.Remove(socket); err != nil {
		t.Fatal(err)
	}
	answer(true)
}

func notify(ctx context.Context, socket string, accept bool) error {
	connection, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer connection.Close()
	_, err = registration.NewRegistrationClient(connection).NotifyRegistrationStatus(ctx, &registration.RegistrationStatus{PluginRegistered: accept})
	return err
}
