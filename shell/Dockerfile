# A replacement for shell-operator's image. In Keelson's folder: docker build -f shell/Dockerfile .
FROM node:24-alpine AS build
WORKDIR /opt/keelson
COPY . .
RUN if [ -d scripts ]; then npm ci && npm prune --omit=dev --ignore-scripts; else npm install --omit=dev --ignore-scripts; fi
RUN chmod +x dist/cli/main.js

FROM node:24-alpine
RUN apk add --no-cache bash ca-certificates curl jq kubectl sed tini && mkdir -p /hooks /frameworks/shell
COPY --from=build /opt/keelson/package.json /opt/keelson/
COPY --from=build /opt/keelson/node_modules /opt/keelson/node_modules
COPY --from=build /opt/keelson/dist /opt/keelson/dist
COPY --from=build /opt/keelson/src/base /opt/keelson/src/base
COPY shell/shell_lib.sh shell/shell-operator /
WORKDIR /
ENV SHELL_OPERATOR_HOOKS_DIR=/hooks
ENTRYPOINT ["/sbin/tini", "--", "/shell-operator"]
CMD ["start"]
