#!/bin/bash
# Usage, as root: scripts/with-slurm.sh COMMAND...
# Runs COMMAND, still as root, on the login node of a small SLURM site. It needs Debian's slurmctld,
# slurmd, slurm-client, munge and iproute2. The site lives in namespaces of its own: it reaches no
# other network, changes nothing on the machine, and every daemon and job ends with COMMAND.
#
#   login          10.77.0.1, though its name resolves to 127.0.1.1, as on Debian and Ubuntu
#   node1, node2   10.77.0.2 and 10.77.0.3, each in a network namespace of that name
#   partitions     "debug", and "secret", which is hidden
#   researcher     a user without privileges, whose home is /run/researcher
set -euo pipefail
if [ -z "${RSMDASK_SANDBOX:-}" ]; then
  RSMDASK_SANDBOX=1 exec unshare --net --uts --pid --fork --kill-child --mount-proc bash "$0" "$@"
fi

mount -t tmpfs -o mode=755 tmpfs /run  # holds all state, so nothing is left behind
state=/run/slurm
mkdir -p $state /run/sshd

# Replace a file of /etc by standard input.
replace() {
  cat >"/run/$1"
  mount --bind "/run/$1" "/etc/$1"
}

# Let the researcher pass through a closed folder, such as a /root that holds Python. The folder
# keeps its mode: a copy of its listing covers it, in this namespace alone.
let_pass() {
  [[ $(stat -c %A "$1") == *[xt] ]] && return
  local cover entry
  cover=$(mktemp -d -p /run)
  chmod 711 "$cover"
  while read -rd '' entry; do
    if [ -d "$1/$entry" ]; then mkdir "$cover/$entry"; else touch "$cover/$entry"; fi
    mount --rbind "$1/$entry" "$cover/$entry"
  done < <(find "$1" -mindepth 1 -maxdepth 1 ! -xtype l -printf '%f\0')
  mount --rbind "$cover" "$1"
}

user=researcher:x:54320
cat /etc/passwd - <<<"$user:54320::/run/researcher:/bin/bash" | replace passwd
cat /etc/group - <<<"$user:" | replace group
install -d -o researcher -g researcher /run/researcher
let_pass "$HOME"
folder=$PWD
while [ "$folder" != / ]; do
  let_pass "$folder"
  folder=$(dirname "$folder")
done
cd "$PWD"

hostname login
replace hosts <<HOSTS
127.0.0.1 localhost
127.0.1.1 login
10.77.0.2 node1
10.77.0.3 node2
HOSTS
ip link set lo up
ip link add site type bridge
ip address add 10.77.0.1/24 dev site
ip link set site up

mungekey --create --keyfile=$state/munge.key
munged --force --key-file=$state/munge.key --socket=$state/munge.socket \
  --pid-file=$state/munge.pid --log-file=$state/munge.log --seed-file=$state/munge.seed

export SLURM_CONF=$state/slurm.conf
cat >$SLURM_CONF <<CONF
ClusterName=test
SlurmctldHost=login(10.77.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state
SlurmdSpoolDir=$state/%n
SlurmdPidFile=$state/%n.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd-%n.log
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory,CR_LLN
DefMemPerCPU=700
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
NodeName=node[1-2] CPUs=4 RealMemory=16000
PartitionName=DEFAULT Nodes=node[1-2] MaxTime=INFINITE State=UP
PartitionName=debug Default=YES
PartitionName=secret Hidden=YES
CONF
slurmctld

for number in 1 2; do
  node=node$number
  ip netns add $node
  ip link add $node type veth peer eth0 netns $node
  ip link set $node master site up
  ip -n $node address add 10.77.0.$((number + 1))/24 dev eth0
  ip -n $node link set eth0 up
  ip -n $node link set lo up
  mkdir $state/$node
  nsenter --net=/run/netns/$node unshare --uts sh -c "hostname $node && slurmd"
done

for _ in {1..150}; do
  if [ "$(timeout 2 sinfo --noheader --partition=debug --format='%D %T' 2>/dev/null)" = "2 idle" ]; then
    "$@"
    exit
  fi
  sleep 0.1
done
tail $state/slurm*.log
exit 1
