package directory

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"stowage.dev/stowage/fakes/scratch"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/internal/podtest"
	"stowage.dev/stowage/volume/internal/postgres"
	"stowage.dev/stowage/volume/pool"
	"stowage.dev/stowage/volume/volumetest"
)

// BenchmarkPause takes snapshots of a PostgreSQL under pgbench, each after ten seconds of load.
// Each finds the files more fragmented, by the writes since the one before.
func BenchmarkPause(b *testing.B) {
	const spell = 10 * time.Second
	// At scale 550 the tables and their indexes have 8 GiB.
	scale := cmp.Or(os.Getenv("STOWAGE_BENCH_SCALE"), "550")
	n := podtest.Equip(b, volumetest.NewNode(b, volumetest.Subject{
		Backend: New(), Record: volume.Record{Size: 16 << 30, Quota: volume.QuotaPreferred},
		Disk: scratch.Spec{Filesystem: "xfs", Size: 64 << 30, Direct: true},
	}))
	var pauses, lengths []time.Duration
	n.Store = pool.NewStore(pool.Options{
		StateDir: n.Dir, KubeletDir: n.Dir, HostRoot: n.HostRoot, Backends: []volume.Backend{n.Subject.Backend},
		Froze: func(length time.Duration) { pauses = append(pauses, length) },
	})
	n.Info()
	c := n.Create()
	pod := n.NewPod(c)
	server := postgres.Start(b, pod.Dirs[0], "", func(start *exec.Cmd) { n.Host.Place(pod.Group+"/container", start) })
	server.Run("pgbench", "--initialize", "--quiet", "--init-steps=dtGvp", "--scale="+scale)
	server.Run("psql", "--command=checkpoint")

	// underLoad returns the longest transaction from a spell before work until its end, in milliseconds.
	underLoad := func(work func()) (worst float64) {
		load := server.Command("pgbench", "--no-vacuum", "--client=8", "--time=3600", "--log", "--log-prefix=times", "--aggregate-interval=1")
		n.Check(load.Start())
		defer func() { _ = load.Process.Kill() }()
		time.Sleep(spell)
		work()
		// pgbench takes an alarm for the end of its time.
		n.Check(load.Process.Signal(syscall.SIGALRM))
		n.Check(load.Wait())
		log, err := os.ReadFile(filepath.Join(server.Home, "times."+strconv.Itoa(load.Process.Pid)))
		n.Check(err)
		for line := range strings.Lines(string(log)) {
			longest, err := strconv.ParseFloat(strings.Fields(line)[5], 64)
			n.Check(err)
			worst = max(worst, longest/1000)
		}
		return worst
	}
	undisturbed := underLoad(func() {})
	var transactions []float64
	for b.Loop() {
		transactions = append(transactions, underLoad(func() {
			start := time.Now()
			n.Must(n.TrySnapshot(c))
			lengths = append(lengths, time.Since(start))
		}))
	}
	b.Logf("pauses %v; ready after %v; longest transactions %.0f ms", pauses, lengths, transactions)
	slices.Sort(pauses)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(pauses[len(pauses)/2].Seconds()*1000, "median-pause-ms")
	b.ReportMetric(slices.Max(pauses).Seconds()*1000, "worst-pause-ms")
	b.ReportMetric(slices.Max(transactions), "worst-transaction-ms")
	b.ReportMetric(undisturbed, "undisturbed-worst-transaction-ms")
}
