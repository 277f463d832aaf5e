package transfer

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

const (
	questionsAtOnce = 256
	// gone is the answer for a path that the source lacks, or has with another type.
	gone = -1
)

// A question asks the source about something that the target has.
type question struct {
	path string
	kind uint32
	size int64
}

// answer returns the size of the source's counterpart, or gone.
func (q question) answer(source *node) (int64, error) {
	n, err := source.descend(q.path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return gone, nil
	}
	if err != nil {
		return 0, err
	}
	defer n.close()
	if n.kind() != q.kind {
		return gone, nil
	}
	return n.stat.Size, nil
}

// prune takes from a target what its source no longer has. Asking, instead of
// comparing lists, keeps memory constant. It comes before anything is written,
// so that a nearly full volume stays within its quota.
func prune(ctx context.Context, target *node, ask func([]question) ([]int64, error)) error {
	var questions []question
	settle := func() error {
		sizes, err := ask(questions)
		for i := 0; err == nil && i < len(questions); i++ {
			err = questions[i].trim(target, sizes[i])
		}
		questions = questions[:0]
		return err
	}
	err := walker{visit: func(n *node) error {
		if n != target {
			questions = append(questions, question{n.path, n.kind(), n.stat.Size})
		}
		if len(questions) < questionsAtOnce {
			return nil
		}
		return settle()
	}}.walk(ctx, target, 0)
	if err != nil || len(questions) == 0 {
		return err
	}
	return settle()
}

func (q question) trim(target *node, size int64) error {
	if size != gone && (q.kind != unix.S_IFREG || size >= q.size) {
		return nil
	}
	parent := target
	if directory := path.Dir(q.path); directory != "." {
		var err error
		if parent, err = target.descend(directory); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		defer parent.close()
	}
	name := parent.alias() + "/" + path.Base(q.path)
	if size == gone {
		return parent.failed("remove from", os.RemoveAll(name))
	}
	return parent.failed("shorten a file in", os.Truncate(name, size))
}
