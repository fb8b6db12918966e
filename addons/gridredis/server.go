package gridredis

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/wdgrid/grid/protocol"
)

// server is the way to Redis.
type server struct {
	options *redis.Options
	given   *redis.Client
}

func newServer(cfg Config) (server, error) {
	switch {
	case (cfg.URL == "") == (cfg.Client == nil):
		return server{}, errors.New("Config needs either a URL (--redis-url) or a Client")
	case cfg.Client != nil:
		return server{options: cfg.Client.Options(), given: cfg.Client}, nil
	}
	// The parsers' own errors quote the URL. And a password with a bare / ? or #
	// in it would be read as an address, which is logged.
	options, err := redis.ParseURL(cfg.URL)
	u, _ := url.Parse(cfg.URL)
	if err != nil || u.Fragment != "" || (options.Network != "unix" && strings.Contains(u.Path+u.RawQuery, "@")) {
		return server{}, errors.New("the URL (--redis-url) must be like redis://user:password@host:6379/0, " +
			"rediss://host or unix:///path, with any punctuation in the password percent-encoded")
	}
	// RESP3 has nothing that is needed here, and go-redis logs about its pushes.
	options.Protocol, options.DisableIdentity = 2, true
	options.MaxRetries, options.ContextTimeoutEnabled, options.DialTimeout = -1, true, callTimeout
	options.Dialer = failOnUse(redis.NewDialer(options))
	return server{options: options}, nil
}

// open returns a client. One made here starts with no stale connections.
func (s server) open() (client *redis.Client, release func()) {
	if s.given != nil {
		return s.given, func() {}
	}
	client = redis.NewClient(new(*s.options))
	return client, func() { _ = client.Close() }
}

// describe hides the password, as Redis quotes the arguments of an unknown command.
func (s server) describe(err error) string {
	if s.options.Password == "" {
		return err.Error()
	}
	return strings.ReplaceAll(err.Error(), s.options.Password, protocol.Redacted)
}

func (s server) unavailable(err error) error {
	return protocol.ErrUnavailable.Errorf("Redis at %s is unavailable: %s", s.options.Addr, s.describe(err))
}

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// failOnUse turns a failed dial into a connection that fails. go-redis writes each
// failed dial to stderr, by a logger that is the whole program's and not ours to set.
func failOnUse(dial dialer) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return failedConn{err}, nil
		}
		return conn, nil
	}
}

type failedConn struct{ err error }

func (c failedConn) Read([]byte) (int, error)       { return 0, c.err }
func (c failedConn) Write([]byte) (int, error)      { return 0, c.err }
func (failedConn) Close() error                     { return nil }
func (failedConn) LocalAddr() net.Addr              { return new(net.TCPAddr) }
func (failedConn) RemoteAddr() net.Addr             { return new(net.TCPAddr) }
func (failedConn) SetDeadline(time.Time) error      { return nil }
func (failedConn) SetReadDeadline(time.Time) error  { return nil }
func (failedConn) SetWriteDeadline(time.Time) error { return nil }
