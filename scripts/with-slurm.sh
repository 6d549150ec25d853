#!/bin/bash
# Usage, as root: scripts/with-slurm.sh COMMAND...
# Runs COMMAND beside a one-node SLURM (Debian: slurmctld slurmd slurm-client munge iproute2), in
# namespaces of its own: only loopback exists there, and every daemon and job ends with COMMAND.
set -euo pipefail
if [ -z "${RSMDASK_SANDBOX:-}" ]; then
  RSMDASK_SANDBOX=1 exec unshare --net --uts --pid --fork --kill-child --mount-proc bash "$0" "$@"
fi

hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # SLURM's name look-ups fail with a single address
mount -t tmpfs tmpfs /run          # holds all state, so nothing is left behind
state=/run/slurm
mkdir -p $state/spool /run/sshd

mungekey --create --keyfile=$state/munge.key
munged --force --key-file=$state/munge.key --socket=$state/munge.socket \
  --pid-file=$state/munge.pid --log-file=$state/munge.log --seed-file=$state/munge.seed

export SLURM_CONF=$state/slurm.conf
cat > $SLURM_CONF <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=debug Nodes=localhost Default=YES MaxTime=INFINITE State=UP
CONF
slurmctld
slurmd -N localhost

for _ in {1..60}; do
  if [ "$(timeout 2 sinfo --noheader --format=%T 2>/dev/null)" = idle ]; then
    "$@"
    exit
  fi
  sleep 0.25
done
tail $state/slurm*.log
exit 1
