package copies

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/events"
	"stowage.dev/stowage/agent/node/internal/own"
	"stowage.dev/stowage/agent/node/internal/transfer"
	"stowage.dev/stowage/fakes/apiserver"
	"stowage.dev/stowage/fakes/need"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/image"
	"stowage.dev/stowage/volume/pool"
	"stowage.dev/stowage/volume/standby"
	"stowage.dev/stowage/volume/volumetest"
)

// An agent is a node with raw images, that talks to others over loopback.
type agent struct {
	node

	transfers *transfer.Service
	// silence stops it serving other nodes.
	silence func()
	// dialling, while locked, keeps its standbys from connecting.
	dialling *sync.Mutex
}

func startAgent(t *testing.T, server *apiserver.Server, name string) agent {
	a := agent{node: node{t: t}, dialling: new(sync.Mutex)}
	set, err := client.New(server.Config())
	a.check(err)
	store := pool.NewStore(pool.Options{StateDir: t.TempDir(), KubeletDir: t.TempDir(), Backends: []volume.Backend{image.New()}})
	a.check(store.Open(t.Context(), pool.Config{Name: "default", Path: t.TempDir(), Create: true, Volatile: true, Reserve: "0"}).Err)
	objects := own.New(set, name)
	a.transfers, err = transfer.New(transfer.Options{
		Node: name, Listen: "127.0.0.1:0", Advertise: "127.0.0.1", Client: set, Store: store, Sources: &standby.Sources{Store: store}, Ordered: objects.Ordered,
	})
	a.check(err)
	store.Fence(a.transfers.AskPeer)
	published, err := set.Pools().Create(t.Context(), &v1alpha1.Pool{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.PoolName(name, "default")}, Spec: v1alpha1.PoolSpec{Node: name, Name: "default"},
	}, metav1.CreateOptions{})
	a.check(err)
	a.check(volumetest.Err(client.SetStatus(t.Context(), set.Pools(), published, v1alpha1.PoolStatus{Endpoint: a.transfers.Endpoint()})))
	a.Worker = New(Options{
		Store: store, Objects: objects, Pools: a.node, Filler: a.transfers, Events: events.Wrap(&record.FakeRecorder{}),
		DialRounds: func(ctx context.Context, grants []*v1alpha1.Volume) (net.Conn, error) {
			a.dialling.Lock()
			defer a.dialling.Unlock()
			return a.transfers.DialRounds(ctx, grants)
		},
	})
	a.check(objects.Start(t.Context()))
	var running sync.WaitGroup
	var serving context.Context
	serving, a.silence = context.WithCancel(t.Context())
	running.Go(func() { a.Run(t.Context()) })
	running.Go(func() { _ = a.transfers.Serve(serving) })
	t.Cleanup(running.Wait)
	return a
}

func (a agent) askFor(name string, role v1alpha1.Role, edit func(*v1alpha1.VolumeSpec)) {
	a.ask(name, func(v *v1alpha1.Volume) {
		v.Spec.Handle, v.Spec.Node, v.Spec.Role = v1alpha1.HandleOf(name), a.Objects.Node, role
		if _, epoch, later := strings.Cut(name, "."); later {
			v.Spec.Epoch = int64(epoch[0] - '0')
		}
		v.Spec.Storage = v1alpha1.Storage{
			Backend: "image", VolumeMode: corev1.PersistentVolumeBlock, SectorSize: 4096, Size: resource.MustParse("4Mi"),
			Claim: v1alpha1.ClaimReference{Namespace: "shop", Name: v.Spec.Handle},
		}
		if role == v1alpha1.Active {
			v.Spec.Source = nil
		} else {
			v.Spec.Source = &v1alpha1.Source{Kind: v1alpha1.FromVolume, Handle: v.Spec.Handle, Node: "a", Pool: "default"}
		}
		if edit != nil {
			if edit(&v.Spec); role == v1alpha1.Active {
				v1alpha1.Establish(v)
			}
		}
	})
}

func following(group ...string) func(*v1alpha1.VolumeSpec) {
	return func(s *v1alpha1.VolumeSpec) {
		s.Rounds = &v1alpha1.Rounds{Every: metav1.Duration{Duration: 50 * time.Millisecond}, Group: group}
	}
}

func reusing(epoch int64) func(*v1alpha1.VolumeSpec) {
	return func(s *v1alpha1.VolumeSpec) { s.Reuses = &epoch }
}

func (a agent) copyOf(handle string, epoch int64) volume.Copy {
	a.t.Helper()
	c, err := a.Store.Get(volume.Key{Handle: handle, Epoch: epoch})
	a.check(err)
	return c
}

func (a agent) write(handle string, epoch int64, text string) {
	a.check(volumetest.WriteSynced(a.copyOf(handle, epoch).Data(), []byte(text)))
}

func (a agent) has(handle string, epoch int64, text string) bool {
	content, _ := os.ReadFile(a.copyOf(handle, epoch).Data())
	return bytes.HasPrefix(content, []byte(text))
}

// idle waits until a standby has some text and says that it is idle, in the round that it holds.
func (a agent) idle(handle string, epoch int64, text string) (round v1alpha1.RoundStatus) {
	a.t.Helper()
	apiserver.Eventually(a.t, handle+" is idle with "+text, func() bool {
		status := a.answer(v1alpha1.VolumeName(handle, epoch), v1alpha1.Ready, "")
		has := a.has(handle, epoch, text)
		held, _ := a.Store.Held(volume.Key{Handle: handle, Epoch: epoch})
		round = *status.Round
		return has && round.Idle && round.Round == held.ID
	})
	return round
}

func (a agent) mount(handle string) error {
	builder, err := a.Store.NewBuilder(a.t.Context(), volume.Spec{Handle: handle, Mode: volume.Block})
	if err != nil {
		return err
	}
	target := a.t.TempDir() + "/device"
	a.t.Cleanup(func() {
		cleaner, _ := a.Store.NewCleaner(handle)
		a.check(cleaner.TearDown(context.Background(), target))
	})
	return builder.SetUp(a.t.Context(), target)
}

// protected returns node a with the volumes data and log, and node b with their standbys.
func protected(t *testing.T) (server *apiserver.Server, a, b agent) {
	t.Parallel()
	server = apiserver.Start(t)
	a, b = startAgent(t, server, "a"), startAgent(t, server, "b")
	for _, handle := range []string{"data", "log"} {
		a.askFor(handle, v1alpha1.Active, nil)
		a.answer(handle, v1alpha1.Ready, "")
		a.write(handle, 0, "first")
	}
	b.askFor("data.1", v1alpha1.StandingBy, following("data.1", "log.1"))
	if status := b.answer("data.1", v1alpha1.Filling, v1alpha1.ReasonFailed); !strings.Contains(status.Message, "log.1 does not exist") || status.Round != nil {
		t.Fatalf("half a group has status %+v", status)
	}
	b.askFor("log.1", v1alpha1.StandingBy, following("data.1", "log.1"))
	if data, log := b.idle("data", 1, "first"), b.idle("log", 1, "first"); data.Round != log.Round {
		t.Fatalf("the group holds %+v and %+v", data, log)
	}
	return server, a, b
}

func TestStandbysFollowQuietlyAndTellOfTrouble(t *testing.T) {
	server, a, b := protected(t)
	a.write("log", 0, "second")
	written := b.idle("log", 1, "second")
	b.idle("data", 1, "first")

	calls := func() int {
		return server.Count(http.MethodPatch, "volumes") + server.Count(http.MethodPut, "volumes") + server.Count(http.MethodGet, "pools")
	}
	before, key := calls(), volume.Key{Handle: "log", Epoch: 1}
	apiserver.Eventually(t, "idle rounds confirm later instants", func() bool { return b.Rounds.State(key).Round.Instant.Sub(written.Instant.Time) > time.Second })
	if before == 0 || calls() != before {
		t.Errorf("idle rounds took the API calls from %d to %d", before, calls())
	}
	registry := prometheus.NewRegistry()
	b.check(registry.Register(b.Rounds))
	if series, err := registry.Gather(); err != nil || len(series) != 2 || len(series[0].GetMetric()) != 2 {
		t.Errorf("the metrics are %v, %v", series, err)
	}

	a.change("log", `{"size":"8Mi"}`)
	b.answer("log.1", v1alpha1.Ready, v1alpha1.ReasonNoSpace)
	b.change("log.1", `{"size":"8Mi"}`)
	written = b.idle("log", 1, "second")

	confirmed := b.Rounds.State(key).Round.Instant
	a.silence()
	if got := b.answer("log.1", v1alpha1.Ready, v1alpha1.ReasonFailed).Round; got.Idle || got.Round != written.Round || confirmed.Sub(got.Instant.Time) > time.Microsecond {
		t.Errorf("after %s was confirmed, the standby of a dead node says %+v", confirmed, got)
	}
	b.change("log.1", `{"order":{"action":"Erase","handle":"log","epoch":1}}`)
	b.answer("log.1", v1alpha1.Erased, "")
	b.holds(1)
}

func TestFailoverFencesTheOldCopyWhichThenStandsBy(t *testing.T) {
	need.Root(t)
	_, a, b := protected(t)
	a.check(a.mount("log"))
	for _, name := range []string{"data.1", "log.1"} {
		b.change(name, `{"source":null}`)
	}
	if data, log := b.answer("data.1", v1alpha1.Ready, ""), b.answer("log.1", v1alpha1.Ready, ""); data.Round.Round != log.Round.Round {
		t.Fatalf("the group holds %+v and %+v", data.Round, log.Round)
	}
	a.write("data", 0, "lost")
	b.askFor("data.2", v1alpha1.Active, reusing(1))
	b.answer("data.2", v1alpha1.Ready, "")
	b.answer("data.1", v1alpha1.Erased, "")
	if c := b.copyOf("data", 2); c.Role != volume.Active || !c.Used || c.Version != 1 || !b.has("data", 2, "first") {
		t.Fatalf("the promoted copy is %+v", c)
	}
	b.askFor("data.3", v1alpha1.Active, reusing(2))
	b.answer("data.3", v1alpha1.Refused, v1alpha1.ReasonInvalid)
	b.askFor("data.4", v1alpha1.StandingBy, following("data.4"))
	b.answer("data.4", v1alpha1.Refused, v1alpha1.ReasonOutdated)
	// An etcd of the past gives the promoted copy's epoch to a standby, and then gives that up.
	b.check(b.Objects.Client.Volumes().Delete(t.Context(), "data.2", metav1.DeleteOptions{}))
	b.askFor("data.2", v1alpha1.StandingBy, following("data.2"))
	b.answer("data.2", v1alpha1.Refused, v1alpha1.ReasonOutdated)
	b.change("data.2", `{"order":{"action":"Erase","handle":"data","epoch":2}}`)
	b.answer("data.2", v1alpha1.Erased, "")
	b.holds(2)

	// No object has told node a.
	if err := a.mount("data"); !errors.Is(err, volume.ErrOutdated) || a.copyOf("data", 0).Role != volume.Diverged {
		t.Fatalf("mounting the old copy: %v", err)
	}
	a.change("log", `{"role":"Diverged","sealed":true,"successor":2}`)
	if a.answer("log", v1alpha1.Ready, v1alpha1.ReasonInUse); a.copyOf("log", 0).Role != volume.Diverged {
		t.Fatal("a pod keeps its copy from being fenced")
	}

	a.askFor("data.5", v1alpha1.StandingBy, func(s *v1alpha1.VolumeSpec) {
		following("data.5")(s)
		s.Reuses, s.Source.Node, s.Source.Epoch = new(int64(0)), "b", 2
	})
	a.idle("data", 5, "first")
	a.answer("data", v1alpha1.Erased, "")
	a.holds(2)
}

func TestNewAgentWaitsForAWordFromTheStandby(t *testing.T) {
	_, a, b := protected(t)
	b.silence()
	apiserver.Eventually(t, "the question goes unanswered", func() bool {
		_, err := a.transfers.AskPeer(t.Context(), volume.Key{Handle: "data"}, pool.Peer{Node: "b", Pool: "default"})
		return err != nil
	})
	if err := a.mount("data"); !errors.Is(err, volume.ErrBusy) {
		t.Fatalf("mounting: %v", err)
	}
}

func TestMoveTakesOverEachStandbyOfAGroup(t *testing.T) {
	_, a, b := protected(t)
	b.askFor("data.2", v1alpha1.Incoming, reusing(1))
	b.answer("data.2", v1alpha1.Copied, "")
	b.change("data.2", `{"order":{"action":"Abandon","handle":"data","epoch":2}}`)
	b.answer("data.2", v1alpha1.Erased, "")

	for _, handle := range []string{"data", "log"} {
		a.write(handle, 0, "second")
		b.askFor(handle+".3", v1alpha1.Incoming, reusing(1))
		b.answer(handle+".3", v1alpha1.Copied, "")
		b.idle(handle, 1, "second")

		b.change(handle+".3", `{"source":{"final":true}}`)
		b.answer(handle+".3", v1alpha1.Copied, v1alpha1.ReasonInconsistent)
		a.write(handle, 0, "last")
		a.change(handle, `{"sealed":true,"successor":3}`)
		a.answer(handle, v1alpha1.Ready, "")
		b.Worker.Changed(handle)
		if status := b.answer(handle+".3", v1alpha1.Ready, ""); status.Role != v1alpha1.Incoming || !b.has(handle, 3, "last") {
			t.Fatalf("the moved copy has status %+v", status)
		}
		b.answer(handle+".1", v1alpha1.Erased, "")
		b.check(b.Objects.Client.Volumes().Delete(t.Context(), handle+".1", metav1.DeleteOptions{}))
	}
	if b.holds(2); slices.ContainsFunc(b.Store.Copies(), func(c volume.Copy) bool { return c.Epoch != 3 }) {
		t.Fatalf("node b has %+v", b.Store.Copies())
	}
}

func TestALongRoundIsReportedAsBehind(t *testing.T) {
	_, _, b := protected(t)
	b.dialling.Lock()
	resume := sync.OnceFunc(b.dialling.Unlock)
	defer resume()
	b.change("data.1", `{"rounds":{"every":"40ms"}}`)
	if status := b.answer("log.1", v1alpha1.Ready, v1alpha1.ReasonBehind); status.Round.Idle {
		t.Errorf("a standby that is behind says %+v", status.Round)
	}
	resume()
	b.idle("log", 1, "first")
}

func TestASlowStandbyDoesNotKeepItsSourceFromBeingErased(t *testing.T) {
	_, a, b := protected(t)
	key := volume.Key{Handle: "data", Epoch: 1}
	defer b.Rounds.Pause(key)()
	a.write("data", 0, "second")
	grant, _ := b.Objects.Volumes.Get("data.1")
	erase := sync.OnceFunc(func() {
		a.change("data", `{"order":{"action":"Erase","handle":"data","epoch":0}}`)
		a.answer("data", v1alpha1.Erased, "")
	})
	slow := standby.Follower{
		Store: b.Store, Pairs: []standby.Pair{{Standby: key}}, CompareEvery: time.Nanosecond, Progress: func(int, int64, int64) { erase() },
		Dial: func(ctx context.Context) (net.Conn, error) {
			return b.transfers.DialRounds(ctx, []*v1alpha1.Volume{grant})
		},
	}
	if _, err := slow.Round(t.Context(), false); err == nil {
		t.Error("the round ended well")
	}
	a.holds(1)
}

func TestRoundsNeedAGrant(t *testing.T) {
	server, _, b := protected(t)
	stranger := startAgent(t, server, "c")
	grant, _ := b.Objects.Volumes.Get("data.1")
	defer b.Rounds.Pause(own.Key(grant.Spec.Location))()
	f := standby.Follower{Store: b.Store, Pairs: []standby.Pair{{Standby: own.Key(grant.Spec.Location)}}, Dial: func(ctx context.Context) (net.Conn, error) {
		return stranger.transfers.DialRounds(ctx, []*v1alpha1.Volume{grant})
	}}
	if _, err := f.Round(t.Context(), false); err == nil || !strings.Contains(err.Error(), "cannot confirm") {
		t.Errorf("another node's round: %v", err)
	}
}

func TestAWholeStandbyCanBeSalvaged(t *testing.T) {
	_, _, b := protected(t)
	b.change("data.1", `{"source":null}`)
	b.answer("data.1", v1alpha1.Ready, "")
	b.askFor("data.2", v1alpha1.Incoming, func(s *v1alpha1.VolumeSpec) {
		s.Source.Node, s.Source.Epoch, s.Source.Final, s.Source.Salvage = "b", 1, true, true
	})
	if b.answer("data.2", v1alpha1.Ready, ""); !b.has("data", 2, "first") {
		t.Error("the salvage lacks the data")
	}
}

func TestASalvageTakesAStandbyThatWasNeverWholeAndTellsOfOneThatHasGone(t *testing.T) {
	t.Parallel()
	server := apiserver.Start(t)
	_, b := startAgent(t, server, "a"), startAgent(t, server, "b")
	b.askFor("data.1", v1alpha1.StandingBy, following("data.1", "log.1"))
	b.answer("data.1", v1alpha1.Filling, v1alpha1.ReasonFailed)
	salvage := func(name string, epoch int64) {
		b.askFor(name, v1alpha1.Incoming, func(s *v1alpha1.VolumeSpec) {
			s.Source.Node, s.Source.Epoch, s.Source.Final, s.Source.Salvage = "b", epoch, true, true
		})
	}
	salvage("data.2", 1)
	b.answer("data.2", v1alpha1.Ready, "")
	salvage("data.4", 3)
	b.answer("data.4", v1alpha1.Filling, v1alpha1.ReasonMissing)
}

func TestACopyThatIsBeingFilledIsHealthyAgainOnceItsPoolIsBack(t *testing.T) {
	t.Parallel()
	server := apiserver.Start(t)
	a, b := startAgent(t, server, "a"), startAgent(t, server, "b")
	a.askFor("data", v1alpha1.Active, nil)
	a.answer("data", v1alpha1.Ready, "")
	b.askFor("data.1", v1alpha1.Incoming, nil)
	status := b.answer("data.1", v1alpha1.Copied, "")
	setCondition(&status.Conditions, v1alpha1.ConditionHealthy, 1, volume.ErrOffline)
	v, _ := b.Objects.Volumes.Get("data.1")
	b.check(volumetest.Err(client.SetStatus(t.Context(), b.Objects.Client.Volumes(), v, status)))
	b.change("data.1", `{"source":{"bytesPerSecond":1000000}}`)
	if status := b.answer("data.1", v1alpha1.Copied, ""); !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionHealthy) {
		t.Errorf("it has the conditions %+v", status.Conditions)
	}
}

func TestAStandbyIsNotTakenForAnotherCopyOfItsEpoch(t *testing.T) {
	_, _, b := protected(t)
	b.check(b.Objects.Client.Volumes().Delete(t.Context(), "data.1", metav1.DeleteOptions{}))
	b.askFor("data.1", v1alpha1.Incoming, nil)
	b.answer("data.1", v1alpha1.Refused, v1alpha1.ReasonOutdated)
	b.holds(2)
}
