# The first process of a node. It builds the node's filesystem and moves into it.
# Settings: name, home (the node's directory on this machine), disk, kubelet, cni, runtime.

mount --make-rprivate /
mkdir -p "$home/root" "$home/log"
# A power cut is only simulated, so this machine's disk need not see every flush.
mount -t ext4 -o barrier=0,noinit_itable "$disk" "$home/root"
cd "$home/root"

bind() {
  local options=$1 source=$2 target=$3
  if [ -d "$source" ]; then mkdir -p "$target"; else touch "$target"; fi
  mount -o "$options" "$source" "$target"
}

for dir in usr etc bin sbin lib lib64; do
  if [ -L "/$dir" ]; then
    ln -sfn "$(readlink "/$dir")" "$dir"
  elif [ -d "/$dir" ]; then
    bind bind,ro "/$dir" "$dir"
  fi
done
mkdir -p opt proc sys run tmp var/lib/containerd
ln -sfn ../run var/run
bind rbind /dev dev
bind bind "$home/log" var/log
bind bind,ro "$home/config" config
bind bind,ro "$cni" opt/cni
bind bind,ro "$kubelet" opt/kubelet
mount -t proc proc proc
mount -t sysfs sysfs sys
for dir in run tmp var/lib/containerd; do mount -t tmpfs tmpfs "$dir"; done

# The kubelet must not change what the whole machine shares. So control groups
# are read-only, and the kernel settings that it insists on are plain files.
findmnt --list --noheadings --submounts --output TARGET /sys/fs/cgroup | while read -r dir; do
  # With both versions mounted, the runtime would use the second as well.
  if [ "$dir" != /sys/fs/cgroup/unified ]; then mount -o bind,ro "$dir" ".$dir"; fi
done
pretend() {
  echo "$2" >"run/sysctl-${1##*/}"
  mount --bind "run/sysctl-${1##*/}" "proc/sys/$1"
}
pretend kernel/keys/root_maxbytes 25000000
pretend kernel/keys/root_maxkeys 1000000
pretend kernel/panic 10
pretend kernel/panic_on_oops 1
pretend vm/overcommit_memory 1
pretend vm/panic_on_oom 0

# `kill --all` finds processes by their cgroup, and fails here for lack of one. The runtime
# would then leave a container running whose start was cancelled. Its first process will do.
cat >run/runtime <<SCRIPT
#!/bin/sh
for arg; do
  shift
  [ "\$last \$arg" = "kill --all" ] || set -- "\$@" "\$arg"
  last=\$arg
done
exec $runtime "\$@"
SCRIPT
chmod +x run/runtime
echo "$name" >proc/sys/kernel/hostname

mkdir -p machine
pivot_root . machine
umount --lazy /machine
rmdir /machine
mount --make-rshared /
