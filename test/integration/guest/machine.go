package guest

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// timeout bounds a boot or a command, under emulation on a busy host.
const timeout = 3 * time.Minute

// machine is the QEMU process, and the serial port on which root/init takes commands.
type machine struct {
	qemu *controlplane.Process

	mu      sync.Mutex
	serial  net.Conn
	answers *bufio.Reader
}

// boot starts a guest whose only way out is from the kubernetes Service to the
// given address. It writes to a copy of its disk.
func boot(ctx context.Context, dir, apiServer string) (*machine, error) {
	built, serial := filepath.Join(controlplane.Root(), "bin", "guest"), filepath.Join(dir, "serial.sock")
	qemu, err := controlplane.Run(filepath.Join(dir, "console.log"), "qemu-system-x86_64",
		"-nodefaults", "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "2048", "-display", "none",
		"-kernel", filepath.Join(built, "kernel"),
		"-append", "root=/dev/nvme0n1 rootwait rw init=/init console=ttyS0 quiet mitigations=off",
		"-drive", "file="+filepath.Join(built, "disk.img")+",if=none,id=disk,format=raw,snapshot=on", "-device", "nvme,serial=disk,drive=disk",
		"-netdev", "user,id=net,net=10.0.0.0/24,host=10.0.0.2,restrict=on,guestfwd=tcp:"+serviceIP+":443-cmd:socat - TCP:"+apiServer,
		"-device", "virtio-net-pci,netdev=net,romfile=",
		"-serial", "stdio", "-serial", "unix:"+serial+",server=on,wait=on")
	if err != nil {
		return nil, fmt.Errorf("%w (hack/guest.sh installs it)", err)
	}
	m := &machine{qemu: qemu}
	if err = stage.Await(ctx, "QEMU", func(ctx context.Context) (bool, error) {
		m.serial, _ = new(net.Dialer).DialContext(ctx, "unix", serial)
		return m.serial != nil, nil
	}); err == nil {
		m.answers = bufio.NewReader(m.serial)
		err = m.awaitBoot()
	}
	if err != nil {
		m.stop()
		return nil, fmt.Errorf("boot the guest: %w\n%s", err, qemu.Log())
	}
	return m, nil
}

func (m *machine) awaitBoot() error {
	for {
		if line, err := m.readLine(); err != nil || strings.HasSuffix(line, "up") {
			return err
		}
	}
}

func (m *machine) readLine() (string, error) {
	if err := m.serial.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return "", err
	}
	line, err := m.answers.ReadString('\n')
	return strings.TrimRight(line, "\r\n"), err
}

func (m *machine) send(script string) error {
	_, err := fmt.Fprintln(m.serial, base64.StdEncoding.EncodeToString([]byte(script)))
	return err
}

// Run runs a shell script in the guest, and returns its output.
func (m *machine) Run(script string) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.send(script); err != nil {
		return "", err
	}
	line, err := m.readLine()
	if err != nil {
		return "", err
	}
	status, encoded, _ := strings.Cut(line, " ")
	output, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil && status != "0" {
		err = fmt.Errorf("exit status %s: %s", status, output)
	}
	return string(output), err
}

func (m *machine) reboot() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.send("sync; reboot -f"); err != nil {
		return err
	}
	return m.awaitBoot()
}

func (m *machine) stop() {
	if m.serial != nil {
		_ = m.serial.Close()
	}
	m.qemu.Kill()
}
