# The image of cluster/kubernetes.yaml. Build it from the repository's root:
#     docker build --file cluster/Dockerfile --tag REGISTRY/orthoray:TAG .
FROM rayproject/ray:2.61.0-py311-gpu

# The libraries have a layer of their own, so a change to orthoray does not download torch again.
COPY cluster/requirements.txt /tmp/requirements.txt
RUN pip install --no-cache-dir --requirement /tmp/requirements.txt

COPY --chown=ray pyproject.toml README.md LICENSE /tmp/orthoray/
COPY --chown=ray orthoray /tmp/orthoray/orthoray
RUN pip install --no-cache-dir --no-deps /tmp/orthoray && orthoray --version
