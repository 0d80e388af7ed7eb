FROM node:24-slim AS build
WORKDIR /app
COPY package*.json ./
COPY vendor vendor
RUN npm ci
COPY . .
RUN npm run build && npm prune --omit=dev

FROM node:24-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
USER 1000
ENTRYPOINT ["node_modules/.bin/keelson", "run", "dist/operator.js"]
