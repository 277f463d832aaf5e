package backup_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/fakes/scratch"
	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume/backup"
	"stowage.dev/stowage/volume/internal/changes"
	"stowage.dev/stowage/volume/internal/postgres"
)

// BenchmarkScatteredWrites backs up a database into one repository for each size of chunk,
// after spells of pgbench that each end with a checkpoint.
func BenchmarkScatteredWrites(b *testing.B) {
	const size = 4 << 30
	r, disk := newDirectRig(b), scratch.NewDisk(b, scratch.Spec{Filesystem: "ext4", Size: size})
	loop, err := mount.LoopAt(disk.Path)
	r.must(err)
	defer loop.Close()
	device, err := changes.Open(loop.Path())
	r.must(err)
	image, err := os.ReadFile("/sys/block/" + filepath.Base(loop.Path()) + "/loop/backing_file")
	r.must(err)
	// A vacuum of its own timing would make runs differ.
	run := postgres.Start(b, disk.Path, "-c autovacuum=off", nil).Run
	run("pgbench", "--initialize", "--quiet", "--scale="+cmp.Or(os.Getenv("STOWAGE_BENCH_SCALE"), "50"))

	latest := map[int64]string{}
	spell := func(name string, work func(), whole bool) {
		tracker, err := changes.Track(device)
		r.must(err)
		defer tracker.Close()
		work()
		run("psql", "--command=checkpoint")
		r.must(mount.Freeze(disk.Path))
		defer func() { r.must(mount.Thaw(disk.Path)) }()
		set, err := tracker.TakeLast()
		r.must(err)
		changed, written := set.Ranges(), set.Bytes()
		if whole {
			changed = wholeImage(size)
		}
		for chunk := int64(64 << 10); chunk <= 4<<20; chunk *= 2 {
			var cost backup.Progress
			results := figures{}
			results.time("backup", func() (none time.Duration) {
				latest[chunk], cost = r.at(fmt.Sprint(repoPath, "-", chunk)).backUpImage(strings.TrimSpace(string(image)), latest[chunk], chunk, changed)
				return none
			})
			results.add("read-MiB", float64(cost.ReadBytes)/(1<<20))
			results.add("sent-MiB", float64(cost.SentBytes)/(1<<20))
			if !whole {
				results.add("written-MiB", float64(written)/(1<<20))
			}
			// The spells build on each other, so this only gives their figures a line.
			b.Run(fmt.Sprintf("%s/chunk=%dKiB", name, chunk>>10), results.report)
		}
	}
	spell("first", func() {}, true)
	for _, transactions := range []int{100, 1000, 10_000} {
		spell(fmt.Sprint("transactions=", transactions), func() {
			run("pgbench", "--no-vacuum", "--random-seed="+fmt.Sprint(transactions), "--client=4", fmt.Sprint("--transactions=", transactions/4))
		}, false)
	}
}
