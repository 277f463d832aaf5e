package main

import (
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"stowage.dev/stowage/deploy/test/chaos/internal/ledger"
)

func TestASecondWriterInAPodEndsTheFirstBeforeItStarts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pod")
	first, release, err := alone(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	var ended atomic.Bool
	go func() {
		<-first.Done()
		// This is its last record.
		time.Sleep(pause)
		ended.Store(true)
		release()
	}()
	second, _, err := alone(t.Context(), path)
	if err != nil || !ended.Load() || second.Err() != nil {
		t.Fatalf("got %v; the first has ended: %v", err, ended.Load())
	}
}

func TestTheLockIsNoSession(t *testing.T) {
	notes := t.TempDir()
	if _, _, err := alone(t.Context(), filepath.Join(notes, "pod")); err != nil {
		t.Fatal(err)
	}
	if sessions, err := ledger.NotesIn(notes).Sessions(); len(sessions) > 0 || err != nil {
		t.Errorf("got %v, %v", sessions, err)
	}
}
