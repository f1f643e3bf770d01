# A CPU head, with spot GPU workers that come and go with the work. docs/clusters.md has the commands.
# `ray up` reads this from the repository's root, after `make wheel`.
cluster_name: sweeps
auth_mode: token
max_workers: 8
upscaling_speed: 2.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # a spot machine cannot be stopped

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # The driver runs here and holds the paused trials. With no CPUs on offer, no pack does.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      # AWS's current Ubuntu 24.04 image with NVIDIA's driver, in any region. Ray's default is too old for torch.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3}
  gpu_spot:
    min_workers: 0
    max_workers: 8
    # Stated, so that a sweep knows of these GPUs before any of them runs.
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g5.12xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

file_mounts:
  ~/sweeps/dist: dist
  ~/sweeps/deploy: deploy
  ~/sweeps/constraints.txt: constraints.txt
  ~/sweeps/.python-version: .python-version

# Ray needs one Python version on all nodes, and the pinned uv downloads the same one whenever a node starts.
# Each command may run again. A mount keeps the wheels of earlier versions, so the newest file is taken.
setup_commands:
  - sh ~/sweeps/deploy/install-uv.sh ~/sweeps/uv
  - cd ~/sweeps && uv/bin/uv venv --allow-existing venv
  - >-
    cd ~/sweeps && uv/bin/uv pip install --python venv --compile-bytecode --constraints constraints.txt
    --reinstall-package sealed-sweeps "$(ls -t dist/*.whl | head -n 1)[aws,mlflow,tensorboard]"
  - grep -qs sweeps/venv ~/.bashrc || echo 'export PATH="$HOME/sweeps/venv/bin:$PATH"' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

# The dashboard and its Jobs server listen on the head's loopback only: `ray dashboard` tunnels to them over SSH.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
