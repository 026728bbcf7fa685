package socket

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func listen(t *testing.T) *Listener {
	t.Chdir(t.TempDir()) // Its path is too long for a socket.
	l, err := Listen("s.sock")
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func TestAcceptGoesOnWithANewSocket(t *testing.T) {
	l, accepted := listen(t), make(chan net.Conn)
	go func() {
		conn, err := l.Accept()
		assert.NoError(t, err)
		accepted <- conn
	}()
	assert.Equal(t, Intact, l.State())
	require.NoError(t, os.Remove(l.Path()))
	assert.Equal(t, Lost, l.State())
	require.NoError(t, l.Renew())
	assert.Equal(t, Intact, l.State())

	require.True(t, Answers(l.Path()))
	conn := <-accepted
	assert.Equal(t, 1, l.Connections())
	assert.NoError(t, conn.Close())
	assert.Error(t, conn.Close())
	assert.Zero(t, l.Connections())
}

func TestCloseRemovesOnlyItsOwnFile(t *testing.T) {
	l := listen(t)
	successor, err := Listen(l.Path())
	require.NoError(t, err)
	assert.Equal(t, Taken, l.State())

	require.NoError(t, l.Close())
	assert.Equal(t, Intact, successor.State())
	assert.ErrorIs(t, l.Renew(), net.ErrClosed)
	_, err = l.Accept()
	assert.ErrorIs(t, err, net.ErrClosed)

	require.NoError(t, successor.Close())
	assert.NoFileExists(t, l.Path())
}

func TestTheSocketOfADeadProcessIsLost(t *testing.T) {
	l := listen(t)
	dead, err := Listen(l.Path())
	require.NoError(t, err)
	require.NoError(t, dead.current.Close())
	assert.Equal(t, Lost, l.State())
}

func TestRenewDestroysNoDirectory(t *testing.T) {
	l := listen(t)
	require.NoError(t, os.Remove(l.Path()))
	require.NoError(t, os.MkdirAll(filepath.Join(l.Path(), "content"), 0o700))
	assert.ErrorContains(t, l.Renew(), l.Path())
	assert.Equal(t, Lost, l.State())
}
