package transfer

import (
	"sync"
	"time"

	"stowage.dev/stowage/agent/api/v1alpha1"
	codec "stowage.dev/stowage/volume/transfer"
)

const reportEvery = time.Second

// A meter reports a pass's progress from a goroutine of its own, so that a slow
// API server does not hold up the data.
type meter struct {
	publish func(v1alpha1.Progress)
	started time.Time
	done    chan struct{}
	ticking sync.WaitGroup

	mu     sync.Mutex
	latest codec.Progress
}

func startMeter(publish func(v1alpha1.Progress)) *meter {
	m := &meter{publish: publish, started: time.Now(), done: make(chan struct{})}
	m.ticking.Go(func() {
		ticker := time.NewTicker(reportEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				m.report()
			case <-m.done:
				return
			}
		}
	})
	return m
}

func (m *meter) note(progress codec.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest = progress
}

func (m *meter) report() {
	m.mu.Lock()
	now := m.latest
	m.mu.Unlock()
	// A pass that is still connecting has nothing to say.
	if now.TotalBytes > 0 {
		speed := float64(now.Bytes) / time.Since(m.started).Seconds()
		m.publish(v1alpha1.Progress{Bytes: now.Bytes, TotalBytes: now.TotalBytes, BytesPerSecond: int64(speed)})
	}
}

// stop ends the reports, once the pass has ended, and returns how far it got.
func (m *meter) stop() codec.Progress {
	close(m.done)
	m.ticking.Wait()
	return m.latest
}
