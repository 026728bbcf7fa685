// Package socket listens on a Unix socket whose file others may delete or replace.
package socket

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// State says what is at a listener's path.
type State int

const (
	// Intact means that the path leads to the listener.
	Intact State = iota
	// Lost means that nothing answers there.
	Lost
	// Taken means that another listener does.
	Taken
)

// Listener is a net.Listener that can make its socket anew, unnoticed by the
// server that accepts from it.
type Listener struct {
	path        string
	connections atomic.Int64

	mu      sync.Mutex
	current *net.UnixListener
	file    fs.FileInfo
	closed  bool
}

// Listen replaces whatever is at the path with a socket.
func Listen(path string) (*Listener, error) {
	l := &Listener{path: path}
	if err := l.Renew(); err != nil {
		return nil, err
	}
	return l, nil
}

// Path returns the socket's path.
func (l *Listener) Path() string { return l.path }

// Connections counts the accepted connections that are still open.
func (l *Listener) Connections() int { return int(l.connections.Load()) }

// Renew replaces whatever is at the path with a new socket. Open connections stay.
func (l *Listener) Renew() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return net.ErrClosed
	}
	if err := os.Remove(l.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	next, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: l.path})
	if err != nil {
		return err
	}
	// By the time of closing, the file may be a successor's.
	next.SetUnlinkOnClose(false)
	file, err := os.Lstat(l.path)
	if err != nil {
		return errors.Join(err, next.Close())
	}
	previous := l.current
	l.current, l.file = next, file
	if previous != nil {
		_ = previous.Close() // Nothing leads to it any more.
	}
	return nil
}

// State looks at the path.
func (l *Listener) State() State {
	l.mu.Lock()
	intact := l.intactLocked()
	l.mu.Unlock()
	switch {
	case intact:
		return Intact
	case Answers(l.path):
		return Taken
	}
	return Lost
}

func (l *Listener) intactLocked() bool {
	file, err := os.Lstat(l.path)
	return err == nil && os.SameFile(file, l.file)
}

// Answers reports whether a process listens at the path. It takes no context,
// because a cancelled dial would pass for a no.
func Answers(path string) bool {
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err != nil {
		return errors.Is(err, syscall.EAGAIN) // Its backlog is full.
	}
	_ = conn.Close()
	return true
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		listener := l.listener()
		conn, err := listener.Accept()
		if err == nil {
			l.connections.Add(1)
			return countedConn{conn, sync.OnceFunc(func() { l.connections.Add(-1) })}, nil
		}
		if listener == l.listener() {
			return nil, err
		}
	}
}

// Addr implements net.Listener.
func (l *Listener) Addr() net.Addr { return l.listener().Addr() }

// Close implements net.Listener. It removes the file only if that is still its own.
func (l *Listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return net.ErrClosed
	}
	l.closed = true
	var err error
	if l.intactLocked() {
		err = os.Remove(l.path)
	}
	return errors.Join(err, l.current.Close())
}

func (l *Listener) listener() *net.UnixListener {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
