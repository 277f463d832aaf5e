package copies

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"stowage.dev/stowage/agent/internal/loop"
)

// queue is a loop whose passes can take as long as a copy does, and be cut short.
type queue struct {
	*loop.Loop

	mu      sync.Mutex
	running map[string]context.CancelFunc
}

func newQueue(name string, reconcile loop.Reconcile) *queue {
	q := &queue{running: map[string]context.CancelFunc{}}
	q.Loop = loop.New(name, 0, func(ctx context.Context, key string) error {
		// The pass is on record before it reads its object, so no order slips between.
		ctx, cancel := context.WithCancel(ctx)
		q.mu.Lock()
		q.running[key] = cancel
		q.mu.Unlock()
		defer func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			delete(q.running, key)
			cancel()
		}()
		err := reconcile(ctx, key)
		if ctx.Err() != nil {
			return nil
		}
		return err
	})
	q.Timeout = 0
	return q
}

// interrupt stops the running pass over key, and asks for another.
func (q *queue) interrupt(key string) {
	q.mu.Lock()
	if cancel, ok := q.running[key]; ok {
		cancel()
	}
	q.mu.Unlock()
	q.Add(key)
}

// creationsPerPool bounds the mkfs processes that a burst of claims starts.
const creationsPerPool = 8

// throttle counts by pool, so that a slow disk holds up no other.
type throttle struct {
	mu    sync.Mutex
	pools map[string]*semaphore.Weighted
}

func (t *throttle) enter(ctx context.Context, pool string) (leave func(), err error) {
	t.mu.Lock()
	if t.pools == nil {
		t.pools = map[string]*semaphore.Weighted{}
	}
	slots, ok := t.pools[pool]
	if !ok {
		slots = semaphore.NewWeighted(creationsPerPool)
		t.pools[pool] = slots
	}
	t.mu.Unlock()
	return func() { slots.Release(1) }, slots.Acquire(ctx, 1)
}
