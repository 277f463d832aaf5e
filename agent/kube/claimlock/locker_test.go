package claimlock

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"
)

var peers = []string{"a", "b", "c"}

type replica struct {
	*Locker[pvc]
	t         *testing.T
	store     *store
	clock     *clocktesting.FakeClock
	events    *record.FakeRecorder
	contended int
}

// lineUp returns the replicas in their order for a new claim. Their clocks are years apart.
func lineUp(t *testing.T) (s *store, first, second, third *replica) {
	s = newStore("uid")
	line := make([]*replica, len(peers))
	for i, name := range peers {
		r := &replica{
			t: t, store: s, events: record.NewFakeRecorder(10),
			clock: clocktesting.NewFakeClock(time.Date(2000+20*i, 1, 1, 0, 0, 0, 0, time.UTC)),
		}
		r.Locker = NewLocker[pvc](Options{
			Identity: name, Peers: func() []string { return peers }, Events: r.events, Clock: r.clock,
			Contended: func() { r.contended++ },
		})
		line[rank(s.claim.UID, name, peers, "")] = r
	}
	return s, line[0], line[1], line[2]
}

// expect moves the replica's clock on, and checks how long it is then told to wait.
func (r *replica) expect(after time.Duration, claim pvc, want time.Duration) pvc {
	r.t.Helper()
	r.clock.Step(after)
	held, wait, err := r.Acquire(r.t.Context(), r.store, claim)
	if err != nil || wait != want || (held != nil) != (want == 0) {
		r.t.Fatalf("%s: got wait %s, %v; want %s", r.options.Identity, wait, err, want)
	}
	return held
}

func (s *store) expectWrites(t *testing.T, want int) {
	t.Helper()
	if s.writes != want {
		t.Fatalf("%d writes, want %d", s.writes, want)
	}
}

func TestOneWriteWhenUncontended(t *testing.T) {
	s, first, second, third := lineUp(t)
	stale := s.claim
	if !first.First(stale) || second.First(stale) || third.First(stale) {
		t.Error("First disagrees with the line")
	}
	second.expect(0, stale, turn)
	third.expect(0, stale, 2*turn)
	first.expect(0, stale, 0)
	if held := first.expect(time.Second, stale, 0); held.ResourceVersion != s.claim.ResourceVersion {
		t.Errorf("a stale cache gave version %s, want %s", held.ResourceVersion, s.claim.ResourceVersion)
	}
	s.edit(func(c pvc) { c.Labels = map[string]string{"new": "label"} })
	if held := first.expect(4*time.Second, s.claim, 0); held.Labels["new"] == "" {
		t.Error("someone else's change is missing from the held claim")
	}
	s.expectWrites(t, 1)
	if len(first.events.Events) > 0 {
		t.Error("an uncontended lock cost an event")
	}
}

func TestRenewalKeepsOthersAway(t *testing.T) {
	s, first, second, _ := lineUp(t)
	first.expect(0, s.claim, 0)
	second.expect(0, s.claim, Duration)
	for range 3 {
		first.expect(6*time.Second, s.claim, 0)
		second.expect(6*time.Second, s.claim, Duration)
	}
	s.expectWrites(t, 4)
	if got, _ := Read(s.claim); got.RenewTime.Sub(got.AcquireTime.Time) != 18*time.Second || got.LeaderTransitions != 0 {
		t.Errorf("the record is %+v", got)
	}
}

func TestTakeoverGoesByTheObserversClock(t *testing.T) {
	s, first, second, third := lineUp(t)
	first.expect(0, s.claim, 0)
	second.expect(0, s.claim, Duration)
	third.expect(0, s.claim, Duration+turn)
	second.expect(Duration-time.Second, s.claim, time.Second)
	second.expect(time.Second, s.claim, 0)

	if got, _ := Read(s.claim); got.HolderIdentity != second.options.Identity || got.LeaderTransitions != 1 {
		t.Errorf("the record is %+v", got)
	}
	if event := <-second.events.Events; !strings.Contains(event, "took over from "+first.options.Identity) {
		t.Errorf("the event is %q", event)
	}
	first.expect(0, s.claim, Duration)
}

func TestLoserOfARaceWaits(t *testing.T) {
	s, first, second, _ := lineUp(t)
	stale := s.claim
	second.expect(0, stale, turn)
	second.expect(turn, stale, 0)
	first.expect(0, stale, conflictWait)
	first.expect(0, s.claim, Duration)
	s.expectWrites(t, 1)
	if first.contended != 1 || second.contended != 0 {
		t.Errorf("contention was counted %d and %d times", first.contended, second.contended)
	}
}

func TestAnUnrelatedWriteIsNoContention(t *testing.T) {
	s, first, _, _ := lineUp(t)
	stale := s.claim
	s.edit(func(pvc) {})
	first.expect(0, stale, conflictWait)
	first.expect(0, s.claim, 0)
	if first.contended != 0 {
		t.Error("contention was counted")
	}
}

func TestNoRecordBlocksForLong(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"": 0, "{": 0, "[]": 0, "null": 0, `{"holderIdentity":7}`: 0,
		`{"holderIdentity":"x","claimUID":"another"}`:                                                             0,
		`{"holderIdentity":"x","claimUID":"uid","leaseDurationSeconds":99999,"renewTime":"2999-01-01T00:00:00Z"}`: Duration,
	} {
		s, first, _, _ := lineUp(t)
		s.edit(func(c pvc) { c.Annotations = map[string]string{Annotation: text} })
		_, unread := Read(s.claim)
		first.expect(0, s.claim, want)
		first.expect(want, s.claim, 0)
		if got, err := Read(s.claim); err != nil || got.HolderIdentity != first.options.Identity {
			t.Errorf("%s: the record became %+v, %v", text, got, err)
		}
		if errors.Is(unread, ErrCorrupt) && !strings.Contains(<-first.events.Events, "corrupt") {
			t.Errorf("%s: the event does not say that it was corrupt", text)
		}
	}
}

func TestAcquireSurvivesFailedCalls(t *testing.T) {
	for name, fault := range map[string]func(*store, bool){
		"down":        func(s *store, on bool) { s.down = on },
		"lost answer": func(s *store, on bool) { s.loseAnswer = on },
	} {
		s, first, _, _ := lineUp(t)
		fault(s, true)
		if held, _, err := first.Acquire(t.Context(), s, s.claim); held != nil || !errors.Is(err, errOutage) {
			t.Errorf("%s: got %v, %v", name, held, err)
		}
		fault(s, false)
		first.expect(0, s.claim, 0)
	}
}

func TestForgetLeavesNothing(t *testing.T) {
	s, first, _, _ := lineUp(t)
	first.expect(0, s.claim, 0)
	first.Forget(s.claim.UID)
	s.expectWrites(t, 1)
	if len(first.sightings) > 0 {
		t.Error("the claim is still remembered")
	}
}

func TestLineIsFairAndHasNoTies(t *testing.T) {
	firsts := map[string]int{}
	for i := range 900 {
		var ranks []int
		for _, name := range peers {
			place := rank(types.UID(fmt.Sprint(i)), name, peers, "")
			if ranks = append(ranks, place); place == 0 {
				firsts[name]++
			}
		}
		if slices.Sort(ranks); !slices.Equal(ranks, []int{0, 1, 2}) {
			t.Fatalf("claim %d: ranks %v", i, ranks)
		}
	}
	for _, name := range peers {
		if firsts[name] < 250 {
			t.Errorf("%s is first for only %d of 900 claims", name, firsts[name])
		}
	}
}
