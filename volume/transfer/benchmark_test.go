package transfer

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// timeOverTLS runs a sender and a receiver on the two ends of a new connection.
func timeOverTLS(b *testing.B, send, receive func(net.Conn) error) time.Duration {
	server := identity(b)
	address, result := acceptOne(b, server)
	unix.Sync()
	begun := time.Now()
	conn, err := identity(b).Dial(b.Context(), address, server.PublicKey())
	check(b, err)
	defer conn.Close()
	other, sent := <-result, make(chan error, 1)
	check(b, other.err)
	go func() { sent <- send(other.conn) }()
	check(b, receive(conn), <-sent)
	return time.Since(begun)
}

// plainCopy is the yardstick: the same bytes, connection and sync, and nothing else.
func plainCopy(b *testing.B, from, to string) time.Duration {
	return timeOverTLS(b, func(conn net.Conn) error {
		file, err := os.Open(from)
		if err != nil {
			return err
		}
		_, err = io.Copy(conn, file)
		return errors.Join(err, file.Close(), conn.Close())
	}, func(conn net.Conn) error {
		file, err := os.OpenFile(to, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, conn)
		return errors.Join(err, file.Sync(), file.Close())
	})
}

func bulkPass(b *testing.B, from, to string) time.Duration {
	return timeOverTLS(b,
		func(conn net.Conn) error { return Send(b.Context(), conn, from, SendOptions{}) },
		func(conn net.Conn) error { return Receive(b.Context(), conn, to, ReceiveOptions{}) })
}

// BenchmarkTransfer alternates the codecs with a plain copy of the same data. The
// tree holds it in files of 4 MiB. Memory is that of both ends.
func BenchmarkTransfer(b *testing.B) {
	const size, piece = 1024 * mebibyte, 4 * mebibyte
	image, tree := sparse(b, size), b.TempDir()
	for i := range int64(size / piece) {
		data := noise(uint64(i), piece)
		check(b, writeAt(image, i*piece, data), os.WriteFile(fmt.Sprint(tree, "/", i), data, 0o644))
	}
	for _, codec := range []struct {
		name, source string
		target       func() string
	}{
		{"image", image, func() string { return sparse(b, size) }},
		{"tree", tree, b.TempDir},
	} {
		b.Run(codec.name, func(b *testing.B) {
			b.ReportAllocs()
			var plain, ours time.Duration
			for b.Loop() {
				yardstick, target := sparse(b, size), codec.target()
				plain += plainCopy(b, image, yardstick)
				check(b, os.Remove(yardstick))
				ours += bulkPass(b, codec.source, target)
				check(b, os.RemoveAll(target))
			}
			moved := float64(b.N) * size / mebibyte
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(moved/ours.Seconds(), "MiB/s")
			b.ReportMetric(moved/plain.Seconds(), "plain-MiB/s")
			b.ReportMetric(plain.Seconds()/ours.Seconds(), "x-plain")
		})
	}
}
