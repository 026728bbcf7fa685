package controlplane

import (
	"os"
	"path/filepath"
)

// BackUpEtcd copies etcd's data directory, in place of any earlier backup. Etcd
// is down meanwhile, which an API server survives.
func (cp *ControlPlane) BackUpEtcd() error {
	return cp.copyWithEtcdStopped(cp.backupDir(), cp.env.ControlPlane.Etcd.DataDir)
}

// RestoreEtcd goes back to the backup, and to its revision. The API server has
// to be stopped, as its caches would stay ahead.
func (cp *ControlPlane) RestoreEtcd() error {
	return cp.copyWithEtcdStopped(cp.env.ControlPlane.Etcd.DataDir, cp.backupDir())
}

func (cp *ControlPlane) backupDir() string { return filepath.Join(cp.dir, "etcd-backup") }

func (cp *ControlPlane) copyWithEtcdStopped(to, from string) error {
	etcd := cp.env.ControlPlane.Etcd
	if err := etcd.Stop(); err != nil {
		return err
	}
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	if err := os.CopyFS(to, os.DirFS(from)); err != nil {
		return err
	}
	return etcd.Start()
}
