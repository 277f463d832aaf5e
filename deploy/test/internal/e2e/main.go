//go:build e2e

// Package e2e is the harness of the end-to-end tests. Main gives a test package a
// sandbox with the real image installed, and New gives each test a namespace in it,
// with methods that fail the test by themselves.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"stowage.dev/stowage/deploy/test/internal/sandbox"
)

// Options describes the cluster that a package's tests share.
type Options struct {
	// Nodes are node1 and node2 by default.
	Nodes []sandbox.Node
	// Values are the chart's, as YAML. Without any, deploy/stowage.yaml is applied.
	Values    string
	NoInstall bool
	// Images are loaded besides Stowage's and busybox.
	Images []Image
	// Setup runs before the install, also when a sandbox is reused.
	Setup func(context.Context, *Cluster) error
}

// shared is the cluster of this test binary, and described what it was made from.
var (
	shared    *Cluster
	described Options
)

// ReplaceCluster takes the sandbox down, disks and all, and starts a new one. No other test may be running.
func ReplaceCluster(t testing.TB) {
	t.Helper()
	dir := shared.Sandbox.Dir()
	if err := sandbox.Down(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
	if err := prepare(context.Background(), dir, described); err != nil {
		t.Fatal(err)
	}
}

// Main runs a package's tests on a new sandbox, and takes it down afterwards. If
// STOWAGE_SANDBOX names a directory, the sandbox there is used and kept.
func Main(m *testing.M, options Options) {
	dir, keep := os.Getenv("STOWAGE_SANDBOX"), true
	if dir == "" {
		dir, keep = scratchDir(), false
	}
	takeDown := func() error {
		if keep {
			return nil
		}
		return sandbox.Down(context.Background(), dir)
	}
	exit := func(status int, err error) {
		printReports()
		if err := errors.Join(err, takeDown()); err != nil {
			fmt.Fprintln(os.Stderr, "e2e:", err)
			status = 1
		}
		os.Exit(status)
	}

	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	go func() { exit(1, fmt.Errorf("got the signal %v", <-interrupts)) }()

	// A run that panicked or timed out left its sandbox behind.
	if err := takeDown(); err != nil {
		exit(1, err)
	}
	if err := prepare(context.Background(), dir, options); err != nil {
		exit(1, err)
	}
	exit(m.Run(), nil)
}

// scratchDir is the same for every run of one package in one checkout.
func scratchDir() string {
	wd, _ := os.Getwd()
	return fmt.Sprintf("/var/tmp/stowage-e2e-%s-%08x", filepath.Base(wd), crc32.ChecksumIEEE([]byte(wd)))
}

func prepare(ctx context.Context, dir string, options Options) error {
	archive := Path("bin/stowage-image.tar")
	if _, err := os.Stat(archive); err != nil {
		return fmt.Errorf("run these tests with `make e2e`: %w", err)
	}
	if options.Nodes == nil {
		options.Nodes = sandbox.NumberedNodes(2)
	}
	described = options
	s, err := sandbox.Open(dir)
	if errors.Is(err, sandbox.ErrNotFound) {
		s, err = sandbox.Up(ctx, dir, options.Nodes)
	} else if err == nil {
		err = addDisks(ctx, s, options.Nodes)
	}
	if err != nil {
		return err
	}
	if shared, err = connect(s); err != nil {
		return err
	}
	if err := shared.loadStowage(ctx, archive); err != nil {
		return err
	}
	for _, image := range options.Images {
		if err := shared.load(ctx, image); err != nil {
			return err
		}
	}
	if options.Setup != nil {
		if err := options.Setup(ctx, shared); err != nil {
			return err
		}
	}
	if options.NoInstall {
		return nil
	}
	if err := shared.install(ctx, options.Values); err != nil {
		return fmt.Errorf("%w\n%s", err, shared.report(ctx, SystemNamespace))
	}
	return nil
}

// addDisks fits a sandbox that another area has used with this one's disks.
func addDisks(ctx context.Context, s *sandbox.Sandbox, nodes []sandbox.Node) error {
	for _, wanted := range nodes {
		node, err := s.Node(wanted.Name)
		if err != nil {
			return err
		}
		for _, disk := range wanted.Disks {
			if slices.ContainsFunc(node.Disks, func(d sandbox.Disk) bool { return d.Path == disk.Path }) {
				continue
			}
			if err := s.AddDisk(ctx, node.Name, disk); err != nil {
				return err
			}
		}
	}
	return nil
}

// Path returns the absolute name of a file in the checkout.
func Path(name string) string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return filepath.Join(dir, name)
}
