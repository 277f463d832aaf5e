package pool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/volume/internal/cgroup"
	"stowage.dev/stowage/volume/internal/instant"
)

// pausedDir has an empty file for each pod that may be paused, named by its UID.
func (s *Store) pausedDir() string { return filepath.Join(s.options.StateDir, "paused") }

func (s *Store) hasFreezer() bool {
	all, err := cgroup.AllPods(s.options.HostRoot)
	return err == nil && all.CanFreeze()
}

func (s *Store) groupOf(pod string) (cgroup.Group, error) {
	all, err := cgroup.AllPods(s.options.HostRoot)
	if err != nil {
		return "", err
	}
	return all.Pod(pod)
}

// heldPods are the pods of some volumes, which nothing else mounts or pauses meanwhile.
type heldPods struct {
	store  *Store
	log    klog.Logger
	groups map[string]cgroup.Group
	// ours are those that this pause has stopped. The others are left as they were found.
	ours    []string
	start   time.Time
	unlocks []func()
}

// holdPods waits for its locks before any pod does.
func (t *taking) holdPods(ctx context.Context) (_ instant.Pods, err error) {
	h := &heldPods{store: t.Store, log: klog.FromContext(ctx), groups: map[string]cgroup.Group{}}
	defer func() {
		if err != nil {
			h.unlock()
		}
	}()
	var pods []string
	for _, p := range t.parts {
		if !p.steps.PausesPods {
			continue
		}
		if err := h.lock(ctx, &t.locks.mounts, p.from.Handle); err != nil {
			return nil, err
		}
		targets, err := p.backend.Targets(p.from)
		if err != nil {
			return nil, err
		}
		for _, target := range targets {
			// Any other mount is not a pod's, and a write through it spoils the try.
			if pod := kubelet.PodOf(target); pod != "" {
				pods = append(pods, pod)
			}
		}
	}
	slices.Sort(pods)
	for _, pod := range slices.Compact(pods) {
		if err := h.lock(ctx, &t.locks.pods, pod); err != nil {
			return nil, err
		}
		// The kubelet may mount a pod's volumes before it has made its group.
		if h.groups[pod], err = t.groupOf(pod); err != nil {
			return nil, fmt.Errorf("%w: %w", instant.ErrNotPaused, err)
		}
		if h.groups[pod].HoldsSelf() {
			return nil, fmt.Errorf("%w: %s is the agent's own", instant.ErrNotPaused, pod)
		}
	}
	return h, nil
}

func (h *heldPods) lock(ctx context.Context, locks *turns, name string) error {
	unlock, err := locks.lock(ctx, name)
	if err == nil {
		h.unlocks = append(h.unlocks, unlock)
	}
	return err
}

func (h *heldPods) unlock() {
	for _, unlock := range h.unlocks {
		unlock()
	}
}

// Pause does not sync its notes: a pause does not outlive the kernel.
func (h *heldPods) Pause(ctx context.Context) error {
	for pod, group := range h.groups {
		note := filepath.Join(h.store.pausedDir(), pod)
		// One that has a note is ours, though an earlier Resume has failed.
		if _, err := os.Lstat(note); err != nil && !group.Thawed() {
			continue
		}
		h.ours = append(h.ours, pod)
		if err := errors.Join(os.MkdirAll(h.store.pausedDir(), 0o700), os.WriteFile(note, nil, 0o600)); err != nil {
			return fmt.Errorf("recording the pause: %w", err)
		}
	}
	h.start = time.Now()
	for _, pod := range h.ours {
		if err := h.groups[pod].SetFrozen(true); err != nil {
			return fmt.Errorf("pausing pod %s: %w", pod, err)
		}
	}
	for pod, group := range h.groups {
		if err := group.AwaitFrozen(ctx); err != nil {
			return fmt.Errorf("pod %s has a process that does not stop, as when it waits for a frozen filesystem: %w", pod, err)
		}
	}
	return nil
}

func (h *heldPods) Resume() (err error) {
	defer h.unlock()
	if h.start.IsZero() {
		return h.store.resumeEach(h.ours)
	}
	for _, group := range h.groups {
		if group.Thawed() {
			err = instant.ErrThawedEarly
		}
	}
	err = errors.Join(err, h.store.resumeEach(h.ours))
	if length := time.Since(h.start); len(h.ours) > 0 {
		h.log.Info("Paused pods to copy their volumes", "pods", h.ours, "length", length)
		if h.store.options.Froze != nil {
			h.store.options.Froze(length)
		}
	}
	return err
}

// resumeEach needs the pods' locks. It touches no disk before all of them run.
func (s *Store) resumeEach(pods []string) (failures error) {
	var resumed []string
	for _, pod := range pods {
		if err := s.resume(pod); err != nil {
			failures = errors.Join(failures, err)
		} else {
			resumed = append(resumed, pod)
		}
	}
	for _, pod := range resumed {
		_ = os.Remove(filepath.Join(s.pausedDir(), pod))
	}
	return failures
}

func (s *Store) resume(pod string) error {
	group, err := s.groupOf(pod)
	if err == nil {
		err = group.SetFrozen(false)
	}
	if err != nil && !errors.Is(err, cgroup.ErrNoPod) {
		return fmt.Errorf("resuming pod %s: %w", pod, err)
	}
	return nil
}

// resumeAll resumes the pods that this or an earlier process may have paused.
func (s *Store) resumeAll() error {
	notes, err := os.ReadDir(s.pausedDir())
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	var left []string
	for _, note := range notes {
		if unlock, _ := s.locks.pods.try(note.Name()); unlock != nil {
			defer unlock()
			left = append(left, note.Name())
		} else {
			// A copy under way may have yet to pause it, and removes its own note.
			err = errors.Join(err, s.resume(note.Name()))
		}
	}
	return errors.Join(err, s.resumeEach(left))
}
