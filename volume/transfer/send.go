package transfer

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"stowage.dev/stowage/volume"
)

// burstsPerSecond is how evenly a limited rate is spread.
const burstsPerSecond = 10

// SendOptions shape one pass.
type SendOptions struct {
	// Exact says that nothing should be writing to the source, and fails the pass
	// with volume.ErrInconsistent if something is seen to. Without it the pass
	// only brings the target near to a source that is in use.
	Exact bool
	// BytesPerSecond limits the data sent. Zero means no limit.
	BytesPerSecond int64
}

// Send serves the file or tree at path to a Receive at the other end of conn,
// which must buffer a few KiB as a socket does. It closes conn if ctx ends.
func Send(ctx context.Context, conn io.ReadWriteCloser, path string, options SendOptions) error {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	s := &sender{exact: options.Exact, offerer: offerer{
		out: newEncoder(conn), in: newDecoder(conn),
		// With a new seed for each pass, no content can be made to collide.
		seed: rand.Uint64(),
	}}
	if limit := options.BytesPerSecond; limit > 0 {
		s.limiter = rate.NewLimiter(rate.Limit(limit), int(limit/burstsPerSecond)+1)
	}
	err := s.send(ctx, path)
	if ctx.Err() != nil && err != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		s.out.failure(err)
	}
	return err
}

// Refuse makes the Receive at the other end of conn fail with the reason.
func Refuse(conn io.Writer, reason error) { newEncoder(conn).failure(reason) }

func (e *encoder) failure(reason error) {
	message := reason.Error()
	e.tag(tagFailure)
	e.text(message[:min(len(message), maxMessage)])
	// If the connection is what failed, the receiver finds out by itself.
	_ = e.flush()
}

type sender struct {
	offerer

	exact bool
}

func (s *sender) send(ctx context.Context, path string) error {
	root, err := pinRoot(path)
	if err != nil {
		return err
	}
	defer root.close()
	switch root.kind() {
	case unix.S_IFREG:
		err = s.sendImage(ctx, root)
	case unix.S_IFDIR:
		err = s.sendTree(ctx, root)
	default:
		err = fmt.Errorf("%w: %s is neither a file nor a directory", volume.ErrInvalid, path)
	}
	if err != nil {
		return err
	}
	if err := s.drain(ctx); err != nil {
		return err
	}
	s.out.tag(tagEnd)
	s.out.checksum(s.out.sum.Sum128())
	return s.out.flush()
}

func (s *sender) begin(codec tag) {
	s.out.tag(codec)
	s.out.unsigned(version)
	s.out.unsigned(s.seed)
	s.out.flag(s.exact)
}

func (s *sender) sendImage(ctx context.Context, image *node) error {
	file, err := image.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	if s.exact {
		// A loop device writes past the page cache, so an earlier pass that raced
		// with it may have left stale pages there.
		if err := file.Sync(); err != nil {
			return err
		}
		if err := unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED); err != nil {
			return image.failed("drop the cached pages of", err)
		}
	}
	err = eachExtent(file, extent{0, image.stat.Size}, func(data extent) error {
		s.total += data.length
		return nil
	})
	if err != nil {
		return err
	}
	s.begin(tagImage)
	s.out.signed(image.stat.Size)
	if err := s.offerFile(ctx, file, image.stat.Size); err != nil || !s.exact {
		return err
	}
	return image.unchanged()
}

func (s *sender) sendTree(ctx context.Context, root *node) error {
	s.begin(tagTree)
	if err := s.answerQuestions(root); err != nil {
		return err
	}
	// A pod may be waiting for an exact pass, so that makes do with the size of
	// what the target has, if it has anything.
	if !s.exact || s.total == 0 {
		if err := s.measure(ctx, root); err != nil {
			return err
		}
	}
	entries := newDescriber()
	return walker{
		exact: s.exact,
		visit: func(n *node) error { return s.sendEntry(ctx, entries, n) },
		leave: func() error { s.out.tag(tagLeave); return nil },
	}.walk(ctx, root, 0)
}

func (s *sender) answerQuestions(root *node) error {
	for {
		if err := s.out.flush(); err != nil {
			return err
		}
		questions := make([]question, s.in.count(questionsAtOnce))
		for i := range questions {
			questions[i] = question{path: s.in.text(maxPath), kind: s.in.word()}
		}
		if s.in.err != nil || len(questions) == 0 {
			return s.in.err
		}
		sizes, err := answerAll(root, questions)
		if err != nil {
			return err
		}
		s.out.tag(tagAnswers)
		for i, size := range sizes {
			s.out.signed(size)
			if questions[i].kind == unix.S_IFREG {
				s.total += max(size, 0)
			}
		}
	}
}

func (s *sender) measure(ctx context.Context, root *node) error {
	s.total = 0
	return walker{visit: func(n *node) error {
		if n.kind() == unix.S_IFREG {
			s.total += n.allocated()
		}
		return nil
	}}.walk(ctx, root, 0)
}

func (s *sender) sendEntry(ctx context.Context, entries *describer, n *node) error {
	e, err := entries.describe(n)
	if err != nil {
		return err
	}
	s.out.entry(e)
	if e.kind() != unix.S_IFREG {
		return nil
	}
	file, err := n.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	return s.offerFile(ctx, file, e.size)
}
