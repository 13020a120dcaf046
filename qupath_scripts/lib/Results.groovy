// Putting mdss's objects into an image, and telling them from the pathologist's.
//
// An object from mdss has the ID MARK-CLASS-SHAPE-serial. Once its class or its shape no longer
// matches, someone has corrected it, and it is theirs. Unlike a measurement, an ID cannot end up
// among a classifier's features, and a copy of the object does not inherit it.

import com.google.gson.stream.JsonReader
import groovy.transform.Field
import java.util.zip.GZIPInputStream
import org.locationtech.jts.geom.Envelope
import org.locationtech.jts.index.strtree.STRtree
import qupath.lib.io.GsonTools
import qupath.lib.io.PathIO
import qupath.lib.objects.PathObject
import qupath.lib.objects.PathObjectTools
import qupath.lib.objects.PathObjects

@Field static final int NO_CLASS = 0xffff
@Field static final int ANY_SHAPE = 0x4000
@Field final Random random = new Random()

/** Replace all that mdss put into the image by the layers in a folder. */
void load(hierarchy, File folder, Map settings) {
    def files = settings.layers.collect { new File(folder, it) }.findAll { it.isFile() }
    if (!files)
        throw new IOException("${folder} holds no layers; `mdss overlay` writes them")
    replace(hierarchy, files.collectMany { read(it) }, settings) { true }
}

/** Add new objects in place of those of mdss's own that `outdated` accepts. */
void replace(hierarchy, List fresh, Map settings, Closure outdated) {
    def (corrected, untouched) = hierarchy.getAllObjects(false)
        .findAll { isMarked(it, settings) }.split { isCorrected(it, settings) }
    def nuclei = index(corrected.findAll { isCell(it) }.collect { nucleus(it) })
    boolean regionIsTheirs = corrected.any { it.isAnnotation() }
    def added = fresh.findAll {
        it.isAnnotation() ? !regionIsTheirs : it.isTile() || !covers(nuclei, nucleus(it))
    }
    added.each { it.setID(new UUID(mark(it, settings), random.nextLong())) }
    hierarchy.removeObjects(untouched.findAll(outdated), true)
    hierarchy.addObjects(added)
}

/** The pathologist's annotations, and the objects of mdss that they corrected. */
List corrections(hierarchy, Map settings) {
    return hierarchy.getAllObjects(false)
        .findAll { isMarked(it, settings) ? isCorrected(it, settings) : it.isAnnotation() }
        .collect { it.isTile() ? asAnnotation(it) : it }
        .sort { it.getID() }
}

/** A tile that was given a class such as Ignore* means what an area drawn with it would. */
PathObject asAnnotation(PathObject tile) {
    def annotation = PathObjects.createAnnotationObject(tile.getROI(), tile.pathClass)
    annotation.setID(UUID.nameUUIDFromBytes(tile.getID().toString().bytes))
    return annotation
}

void write(List objects, File file) {
    PathIO.exportObjectsAsGeoJSON(file, objects, PathIO.GeoJsonExportOptions.FEATURE_COLLECTION)
}

/** One feature at a time: QuPath's own import first builds a tree of the whole file. */
List read(File file) {
    def gson = GsonTools.getInstance()
    def objects = []
    file.withInputStream { stream ->
        def bytes = file.name.endsWith('.gz') ? new GZIPInputStream(stream, 1 << 16) : stream
        def json = new JsonReader(bytes.newReader('UTF-8'))
        json.beginObject()
        while (json.nextName() != 'features')
            json.skipValue()
        json.beginArray()
        while (json.hasNext()) {
            PathObject object = gson.fromJson(json, PathObject)
            object.measurementList.close()  // packs it
            objects << object
        }
    }
    return objects
}

/** Without cell expansion, a cell is a plain detection. */
boolean isCell(PathObject object) {
    return object.isDetection() && !object.isTile()
}

def nucleus(PathObject cell) {
    return PathObjectTools.getROI(cell, true)
}

STRtree index(List items, Closure roiOf = { it }) {
    def tree = new STRtree()
    items.each { tree.insert(roiOf(it).geometry.envelopeInternal, it) }
    return tree
}

boolean covers(STRtree rois, roi) {
    double x = roi.centroidX, y = roi.centroidY
    return rois.query(new Envelope(x, x, y, y)).any { it.contains(x, y) }
}

boolean isMarked(PathObject object, Map settings) {
    return object.getID().mostSignificantBits >>> 32 == settings.mark as long
}

boolean isCorrected(PathObject object, Map settings) {
    // A classifier applied to all detections gives tiles a cell class, which nobody meant.
    if (object.isTile())
        return object.pathClass?.name?.toLowerCase(Locale.ROOT)?.replace('*', '') in settings.region_classes
    if (isCell(object) && object.name)
        return true
    if (isCell(object) && object.pathClass == null)
        return false
    long given = object.getID().mostSignificantBits
    return (given >> 16 & 0xffff) != classCode(object, settings) ||
        !((int) (given & 0xffff) in [ANY_SHAPE, shapeCode(object)])
}

long mark(PathObject object, Map settings) {
    return (settings.mark as long) << 32 | classCode(object, settings) << 16 | shapeCode(object)
}

long classCode(PathObject object, Map settings) {
    def name = object.pathClass?.baseClass?.name
    if (name == null || name == settings.proposal_class || object.isTile())
        return NO_CLASS
    int code = settings.class_names.indexOf(name)
    return code >= 0 ? code : 0x8000 + Math.floorMod(name.hashCode(), 0x7fff)
}

/** Only annotations can be reshaped or described. */
int shapeCode(PathObject object) {
    if (!object.isAnnotation())
        return ANY_SHAPE
    def roi = object.getROI()
    def shape = [roi.getArea(), roi.boundsX, roi.boundsY].collect { Math.round(it) }
    return 0x8000 | [shape, object.name, object.description].toString().hashCode() & 0x7fff
}

return this
