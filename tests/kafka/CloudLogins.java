import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.security.Provider;
import java.security.Security;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.Base64;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.Subject;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.CallbackHandler;
import javax.security.auth.login.AppConfigurationEntry;
import javax.security.auth.spi.LoginModule;
import javax.security.sasl.SaslServer;
import javax.security.sasl.SaslServerFactory;
import org.apache.kafka.common.errors.SaslAuthenticationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/**
 * Stands in for the logins of Amazon MSK and of Google's Managed Kafka, inside a broker. The directory that the property
 * `credentials` names has a JSON file for each access key or access token that has been issued.
 */
public final class CloudLogins {
    private static final String REGION = "eu-west-1";
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final List<String> SIGNED = List.of("Action", "X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date",
            "X-Amz-Expires", "X-Amz-Security-Token", "X-Amz-SignedHeaders");

    private CloudLogins() {}

    private record Caller(String value, String principalName, long lifetimeMs, Long startTimeMs, Set<String> scope)
            implements OAuthBearerToken {}

    private static void require(boolean holds, String otherwise) {
        if (!holds) {
            throw new SaslAuthenticationException(otherwise);
        }
    }

    private static JsonNode issued(String name) throws IOException {
        Path file = Path.of(System.getProperty("credentials"), name);
        require(Files.isRegularFile(file), "Access denied");
        // A test asks for one such refusal by making this file.
        require(!Files.deleteIfExists(Path.of(file + ".throttled")), "Too many connects");
        JsonNode credential = JSON.readTree(file.toFile());
        require(credential.get("expiry").asLong() > System.currentTimeMillis(), "The security token is expired");
        return credential;
    }

    private static Caller caller(JsonNode credential) {
        return new Caller("", credential.get("principal").asText(), credential.get("expiry").asLong(), null, Set.of());
    }

    /** The names in `query` are in lower case. */
    private static Caller verify(String host, Map<String, String> query) throws IOException, GeneralSecurityException {
        String[] scope = query.get("x-amz-credential").split("/", 2);
        String time = query.get("x-amz-date");
        require(query.get("action").equals("kafka-cluster:Connect"), "Invalid action");
        require(scope[1].equals(time.substring(0, 8) + "/" + REGION + "/kafka-cluster/aws4_request"),
                "Credential should be scoped to a valid region");
        long signedAt = LocalDateTime.parse(time, DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX")).toEpochSecond(ZoneOffset.UTC);
        require(Math.abs(System.currentTimeMillis() / 1000 - signedAt) < 900, "Signature expired");
        JsonNode credential = issued(scope[0]);
        require(credential.path("token").asText("").equals(query.getOrDefault("x-amz-security-token", "")), "Invalid token");

        String canonical = SIGNED.stream().filter(name -> query.containsKey(lower(name)))
                .map(name -> name + "=" + URLEncoder.encode(query.get(lower(name)), StandardCharsets.UTF_8))
                .collect(Collectors.joining("&"));
        String request = String.join("\n", "GET", "/", canonical, "host:" + host, "", "host", sha256(""));
        byte[] key = bytes("AWS4" + credential.get("secret").asText());
        for (String part : scope[1].split("/")) {
            key = hmac(key, part);
        }
        byte[] signature = hmac(key, String.join("\n", "AWS4-HMAC-SHA256", time, scope[1], sha256(request)));
        require(HexFormat.of().formatHex(signature).equals(query.get("x-amz-signature")), "The signature does not match");
        return caller(credential);
    }

    private static String lower(String text) {
        return text.toLowerCase(Locale.ROOT);
    }

    private static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    private static String decode(String base64) {
        return new String(Base64.getUrlDecoder().decode(base64), StandardCharsets.UTF_8);
    }

    private static String sha256(String text) throws GeneralSecurityException {
        return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(bytes(text)));
    }

    private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(bytes(text));
    }

    /** OAUTHBEARER, with AWS's tokens and Google's. */
    public static final class Tokens implements AuthenticateCallbackHandler {
        @Override
        public void handle(Callback[] callbacks) throws IOException {
            if (callbacks[0] instanceof OAuthBearerValidatorCallback callback) {
                try {
                    String token = callback.tokenValue();
                    callback.token(token.contains(".") ? ofGoogle(token.split("\\.")) : ofAws(URI.create(decode(token))));
                } catch (SaslAuthenticationException | GeneralSecurityException refusal) {
                    callback.error(refusal.getMessage(), null, null);
                }
            }
        }

        private static Caller ofAws(URI url) throws IOException, GeneralSecurityException {
            require(url.getScheme().equals("https") && url.getHost().equals("kafka." + REGION + ".amazonaws.com"), "Invalid host");
            Map<String, String> query = new HashMap<>();
            for (String pair : url.getRawQuery().split("&")) {
                query.put(lower(pair.split("=")[0]), URLDecoder.decode(pair.split("=")[1], StandardCharsets.UTF_8));
            }
            require(query.containsKey("user-agent"), "No user agent");
            return verify(url.getHost(), query);
        }

        private static Caller ofGoogle(String[] parts) throws IOException {
            JsonNode claims = JSON.readTree(decode(parts[1]));
            JsonNode credential = issued(decode(parts[2]));
            require(JSON.readTree(decode(parts[0])).get("alg").asText().equals("GOOG_OAUTH2_TOKEN"), "Invalid header");
            require(claims.get("scope").asText().equals("kafka") && claims.get("sub").equals(credential.get("principal"))
                    && claims.get("exp").asLong() >= claims.get("iat").asLong(), "Invalid claims");
            return caller(credential);
        }

        @Override
        public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {}

        @Override
        public void close() {}
    }

    /** AWS_MSK_IAM. A broker loads it as the listener's login module, and so learns of the mechanism. */
    public static final class Iam implements LoginModule, SaslServerFactory, SaslServer {
        private static final class Registration extends Provider {
            private static final long serialVersionUID = 1;

            Registration() {
                super("CloudLogins", "1", "AWS_MSK_IAM");
                put("SaslServerFactory.AWS_MSK_IAM", Iam.class.getName());
            }
        }

        static {
            Security.addProvider(new Registration());
        }

        private Caller caller;

        @Override
        public byte[] evaluateResponse(byte[] response) {
            try {
                Map<String, String> fields = new HashMap<>();
                JSON.readTree(response).properties().forEach(field -> fields.put(field.getKey(), field.getValue().textValue()));
                require(fields.get("version").equals("2020_10_22") && fields.containsKey("user-agent"), "Invalid payload");
                require(Set.of("127.0.0.1", "localhost").contains(fields.get("host")), "Hostname verification failed");
                caller = verify(fields.get("host"), fields);
                return bytes("{\"version\":\"2020_10_22\",\"request-id\":\"1\"}");
            } catch (IOException | GeneralSecurityException fault) {
                throw new SaslAuthenticationException("Invalid payload", fault);
            }
        }

        @Override
        public Object getNegotiatedProperty(String name) {
            return name.equals("CREDENTIAL.LIFETIME.MS") ? (Object) caller.lifetimeMs() : null;
        }

        @Override
        public String getAuthorizationID() {
            return caller.principalName();
        }

        @Override
        public boolean isComplete() {
            return caller != null;
        }

        @Override
        public String getMechanismName() {
            return "AWS_MSK_IAM";
        }

        @Override
        public String[] getMechanismNames(Map<String, ?> properties) {
            return new String[] {getMechanismName()};
        }

        @Override
        public SaslServer createSaslServer(String mechanism, String protocol, String host, Map<String, ?> properties, CallbackHandler handler) {
            return new Iam();
        }

        @Override
        public byte[] unwrap(byte[] bytes, int offset, int length) {
            throw new IllegalStateException("no security layer");
        }

        @Override
        public byte[] wrap(byte[] bytes, int offset, int length) {
            return unwrap(bytes, offset, length);
        }

        @Override
        public void dispose() {}

        @Override
        public void initialize(Subject subject, CallbackHandler handler, Map<String, ?> shared, Map<String, ?> options) {}

        @Override
        public boolean login() {
            return true;
        }

        @Override
        public boolean commit() {
            return true;
        }

        @Override
        public boolean abort() {
            return false;
        }

        @Override
        public boolean logout() {
            return true;
        }
    }
}
