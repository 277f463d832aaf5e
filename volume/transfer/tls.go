package transfer

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	handshakeTimeout = 15 * time.Second
	// silenceTimeout ends a connection whose other end has lost power.
	silenceTimeout = 30 * time.Second
)

// ErrWrongKey means that the other side is not the node that was expected.
var ErrWrongKey = errors.New("the other side has another key than the published one")

var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 3 * time.Second, Interval: 3 * time.Second}

// Identity is a key pair that lives only in memory. Peers know each other by
// their public keys alone, so there is no authority, name or expiry to manage.
type Identity struct {
	public      ed25519.PublicKey
	certificate tls.Certificate
}

// NewIdentity makes a key pair.
func NewIdentity() (*Identity, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make a key: %w", err)
	}
	blank := &x509.Certificate{}
	signed, err := x509.CreateCertificate(rand.Reader, blank, blank, public, private)
	if err != nil {
		return nil, fmt.Errorf("make a certificate: %w", err)
	}
	return &Identity{public, tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: private}}, nil
}

// PublicKey returns what peers must be told.
func (i *Identity) PublicKey() ed25519.PublicKey { return i.public }

// Listen returns a listener whose connections are for Accept.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	config := net.ListenConfig{KeepAliveConfig: keepAlive, Control: limitSilence}
	return config.Listen(ctx, "tcp", address)
}

// Dial connects to the holder of a key.
func (i *Identity) Dial(ctx context.Context, address string, key ed25519.PublicKey) (net.Conn, error) {
	config := i.config(func(peer ed25519.PublicKey) error {
		if !peer.Equal(key) {
			return ErrWrongKey
		}
		return nil
	})
	dialer := tls.Dialer{Config: config, NetDialer: &net.Dialer{
		Timeout: handshakeTimeout, KeepAliveConfig: keepAlive, Control: limitSilence,
	}}
	return dialer.DialContext(ctx, "tcp", address)
}

// Accept shakes hands on a new connection, and returns the key that the other
// side has proved to hold. The caller decides what that key may have.
func (i *Identity) Accept(ctx context.Context, raw net.Conn) (net.Conn, ed25519.PublicKey, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	var key ed25519.PublicKey
	conn := tls.Server(raw, i.config(func(peer ed25519.PublicKey) error {
		key = peer
		return nil
	}))
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, nil, fmt.Errorf("shake hands with %s: %w", raw.RemoteAddr(), err)
	}
	return conn, key, nil
}

func (i *Identity) config(check func(ed25519.PublicKey) error) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{i.certificate},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // VerifyConnection checks the key instead of a chain.
		VerifyConnection: func(state tls.ConnectionState) error {
			key, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
			if !ok {
				return ErrWrongKey
			}
			return check(key)
		},
	}
}

// limitSilence bounds the wait for an acknowledgement. Keep-alives alone do not:
// they pause while there is data to resend, which takes a quarter of an hour.
func limitSilence(_, _ string, socket syscall.RawConn) error {
	var failure error
	err := socket.Control(func(fd uintptr) {
		failure = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silenceTimeout.Milliseconds()))
	})
	return errors.Join(err, os.NewSyscallError("set TCP_USER_TIMEOUT", failure))
}
