FROM node:24-slim AS build
WORKDIR /app
COPY package*.json ./
COPY vendor vendor
RUN npm ci
COPY . .
RUN npm run build

FROM gcr.io/distroless/nodejs24-debian13:nonroot
COPY --from=build /app/build /app
# The kubelet can tell that a user is not root only by its number.
USER 65532:65532
ENTRYPOINT ["/nodejs/bin/node", "/app/main.js"]
