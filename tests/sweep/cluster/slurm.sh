#!/bin/bash
# Runs a command beside a real Slurm of two nodes that only it can see:
#
#     slurm.sh sbatch --wait --nodes 2 --wrap 'srun hostname'
#
# It needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2. Each node has its
# own host name, network and /dev/shm. The two networks reach each other and nothing else, and all
# processes end with the command. Memory limits are not enforced.
set -eu
if [ -z "${INSIDE_NAMESPACES:-}" ]; then
    INSIDE_NAMESPACES=1 exec unshare --net --uts --pid --mount --fork --mount-proc --kill-child \
        bash "$0" "$@"
fi

state=$(mktemp -d /tmp/slurm-XXXXXX)
trap 'rm -rf "$state" 2>/dev/null' EXIT
chmod 755 "$state"
printf '127.0.0.1 localhost\n10.0.0.1 node1\n10.0.0.2 node2\n' >"$state/hosts"
mount --bind "$state/hosts" /etc/hosts
echo 'hosts: files' >"$state/nsswitch.conf"
mount --bind "$state/nsswitch.conf" /etc/nsswitch.conf

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthInfo=socket=$state/munge.sock,cred_expire=5
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool-%n
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=node[1-2] CPUs=2 RealMemory=20000
PartitionName=all Nodes=ALL Default=YES State=UP
END
mkdir "$state/spool-node1" "$state/spool-node2"
(umask 077 && head -c 1024 /dev/urandom >"$state/key")
munged --force --key-file "$state/key" --socket "$state/munge.sock" --pid-file "$state/munge.pid" \
    --seed-file "$state/seed" --log-file "$state/munge.log" 2>/dev/null

# node2 makes the cable, and hands one end to process 1, which is this script and stands for node1.
unshare --net --uts --mount bash -ec '
    hostname node2
    mount -t tmpfs tmpfs /dev/shm
    ip link add cable2 type veth peer name cable1 netns 1
    ip addr add 10.0.0.2/24 dev cable2
    ip link set cable2 up
    ip link set lo up
    exec slurmd -D -N node2' >"$state/node2.log" 2>&1 &
hostname node1
mount -t tmpfs tmpfs /dev/shm
for _ in $(seq 100); do
    ip addr add 10.0.0.1/24 dev cable1 2>/dev/null && break
    sleep 0.1
done
ip link set cable1 up
ip link set lo up
slurmctld -D >"$state/controller.log" 2>&1 &
slurmd -D -N node1 >"$state/node1.log" 2>&1 &

for _ in $(seq 300); do
    if [ "$(sinfo --noheader --format '%D %t' 2>/dev/null)" = "2 idle" ]; then
        "$@"
        exit
    fi
    sleep 0.2
done
echo "Slurm did not start:" >&2
tail "$state"/*.log >&2
exit 1
