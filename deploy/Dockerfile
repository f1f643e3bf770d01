# The image for deploy/kuberay.yaml. From the repository's root, after `make wheel`:
#   docker build --file deploy/Dockerfile --tag IMAGE .
# torch's wheels bring CUDA, so the nodes need only NVIDIA's driver.
FROM python:3.14-slim
# LightGBM loads libgomp, and KubeRay's probes may call wget.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 wget && rm -r /var/lib/apt/lists
COPY constraints.txt dist/*.whl /tmp/
RUN pip install --no-cache-dir --constraint /tmp/constraints.txt "$(ls /tmp/*.whl)[cluster,mlflow,tensorboard]"
